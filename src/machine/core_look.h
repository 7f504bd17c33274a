// A look at a core times two short loops, which take about five microseconds together, or eight
// times as long with a coarse timer.
#pragma once

namespace cachex {

enum class Loop {
  kWide,    // as many operations at once as the core can do
  kNarrow,  // one operation a cycle on any core, which is a known answer
};

struct CoreLook {
  double ticks_per_cycle = 0;  // of the time stamp counter, whose rate is fixed
  double operations_per_cycle = 0;
};

}  // namespace cachex
