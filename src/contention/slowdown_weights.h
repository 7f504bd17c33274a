// Each cause stretches the time that the others have already stretched, so the slowdown is
// exp(the sum of each signal times its weight) - 1. `scripts/bench slowdown` fits the weights anew,
// and docs/performance.md says where these, which are for x86, were fitted.
#pragma once

#include "reading/slowdown.h"

namespace cachex {

struct Weights {
  ByCause<double> usual;
  ByCause<double> cache_heavy;
};

// The signals are 0 on a quiet host:
//   cache    the share of lines in use that are lost, on average over the ages from 1 to 16 ms
//   memory   the latency of a miss over the best seen, less 1
//   sibling  the share of the time for which a stranger works on the core's other thread
//   clock    the best clock seen over the current one, less 1
inline constexpr ByCause<double> kWeights = {0.45, 0.3, 0.44, 1.0};
// These are the weights of the program that the cache slowed most, as the mean of two runs.
inline constexpr ByCause<double> kCacheHeavyWeights = {1.5, 0.3, 0.65, 1.0};
// Other programs than those that it was fitted on mostly stay within this share of the estimate.
inline constexpr double kModelError = 0.3;

}  // namespace cachex
