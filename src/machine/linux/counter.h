// Measures the counter that Ticks come from, on the calling thread.
#pragma once

#include "base/units.h"

namespace cachex {

double measure_ticks_per_second();
// Measures by how much the counter moves at a time. A fine one reads as a nanosecond or two.
Duration measure_counter_step();
// Returns the last result of that.
Duration last_counter_step();

}  // namespace cachex
