// What the keeper is to make of a program's memory.
#pragma once

#include <string>
#include <vector>

#include "color/page_sorter.h"

namespace cachex {

enum class Coverage {
  kAll,
  kHot,             // only what the program keeps coming back to
  kHotOnHugePages,  // the same, after huge pages have been made of all in use that can have them
};

struct PlacementGoal {
  std::vector<ColorByte> colors;  // ascending
  std::size_t budget_pages = 0;   // that one process may have placed at a time
  double cpu_share = 0;
  Coverage coverage = Coverage::kAll;
  bool keeps_huge_pages = false;
  bool is_vm = false;
  // If not empty, the colors follow the hottest ones in the agent's metrics at this URL or path.
  std::string followed_metrics = {};
};

}  // namespace cachex
