// Calibration measures what a hit in each level costs, and which lines of a page must be used
// together.
//
// It first finds the width of a comb: it sweeps one line of many pages, and sees which other lines
// that pushes out of the L2. Then it times pages after a flush (DRAM), after a short sweep (L2) and
// after a long one (LLC), and sets a limit between each two levels. It fails if the levels cannot
// be told apart.
#pragma once

#include "machine/comb.h"
#include "machine/machine.h"

namespace cachex {

// This many pages overfill, at a single page offset, an L2 of 32 colors that hashes three offset
// bits.
inline constexpr std::size_t kCalibrationPages = 3072;

struct Calibration {
  Comb comb;        // for the LLC
  Comb color_comb;  // for the L2: at least as wide
  // Each is the latency of one load, without the timer's own cost.
  double l2_ticks = 0;
  double llc_ticks = 0;
  double dram_ticks = 0;
  // A timing above one of these did not come from that level.
  Ticks comb_l2_limit = 0;  // of the color comb
  Ticks comb_llc_limit = 0;
  Ticks line_llc_limit = 0;
  // Whether lines were seen to be in the LLC after Core::demote.
  bool can_demote = false;
  bool demotes = false;  // A build sets this if its eviction sets rely on that.
  // If this is set, only chains can be timed, and none of the limits is valid.
  bool times_chains = false;
  // A chain of hits in the LLC then takes this share of the pace. See chains.h.
  double hit_chain_per_pace = 0;
};

// `pool` must have kCalibrationPages pages.
Result<Calibration> calibrate(Core& core, Pages pool, Random& random);

}  // namespace cachex
