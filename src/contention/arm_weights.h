// The slowdown's weights for each kind of Arm CPU that they have been fitted on.
#pragma once

#include <vector>

#include "contention/slowdown_weights.h"

namespace cachex {

inline const std::vector<std::pair<std::string_view, Weights>> kArmWeights = {
    // `scripts/bench fit-weights` adds a row below this line.
};

}  // namespace cachex
