// Where one load cannot be timed, chains of dependent loads are. A chain's time lies between that
// of a chain of hits and that of a chain of misses, in proportion to the lines that are still
// cached.
#pragma once

#include <optional>

#include "base/random.h"
#include "machine/calibration.h"

namespace cachex {

// Each of a chain's lines is in another page.
inline constexpr std::size_t kChainLines = 12;

// The pace is the time of this many loads of one line. It follows the core's clock.
inline constexpr std::size_t kPaceLoads = 1024;
inline constexpr std::size_t kPaceTimings = 2;

// Says why this machine has to time chains, and so cannot tell page colors. Nothing if it can.
std::optional<Error> why_no_colors(Machine& machine);

// `pool` must have kCalibrationPages pages.
Result<Calibration> calibrate_chains(Core& core, Pages pool, Random& random);

// The mean of the quicker half, which has few interrupts and few lines that missed the LLC. Unlike
// a median, it is finer than the timer's step.
double quick_mean(std::vector<Ticks> ticks);

// A ChainScale turns timings into shares. It holds only for a moment, since a core that has slept
// is slow, and memory is as slow as the neighbors make it. Hits cannot be had on demand, so their
// time is the calibration's, at the present pace.
class ChainScale {
 public:
  // Takes chains of flushed lines. Gives nothing if they are too much like hits.
  static std::optional<ChainScale> of(const Calibration& calibration, std::span<const Ticks> misses,
                                      std::span<const Ticks> paces);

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
