// Where one load cannot be timed, chains of dependent loads are. A chain's time lies between that of
// a chain of hits and that of a chain of misses, in proportion to the lines that are still cached.
#pragma once

#include <optional>

#include "base/random.h"
#include "machine/calibration.h"

namespace cachex {

// Each of a chain's lines is in another page.
inline constexpr std::size_t kChainLines = 12;

// Says why this machine has to time chains, and so cannot tell page colors. Nothing if it can.
std::optional<Error> why_no_colors(Machine& machine);

// `pool` must have kCalibrationPages pages.
Result<Calibration> calibrate_chains(Core& core, Pages pool, Random& random);

// The mean of the quicker half, which has few interrupts and few lines that missed the LLC. Unlike a
// median, it is finer than the timer's step.
double quick_mean(std::vector<Ticks> ticks);

// A ChainScale turns timings into shares. Both of its ends must have been timed just now, since a
// core that has slept is slow, and memory is as slow as the neighbors make it.
class ChainScale {
 public:
  // Gives nothing if the two are too much alike.
  static std::optional<ChainScale> between(std::span<const Ticks> misses,
                                           std::span<const Ticks> hits);

  // Noise can take it a little below 0 or above 1. It is left so, since that averages out.
  [[nodiscard]] double cached_share(std::span<const Ticks> chains) const;

 private:
  ChainScale() = default;
  [[nodiscard]] double mean_of(std::span<const Ticks> chains) const;

  double longest_ = 0;
  double miss_ = 0;
  double hit_ = 0;
};

}  // namespace cachex
