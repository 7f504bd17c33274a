// Starts the keeper, and then the program. Whatever keeps pages from being placed, the program
// runs.
#pragma once

#include "placement/keeper.h"

namespace cachex {

struct Launch {
  std::filesystem::path program;
  std::vector<std::string> arguments;  // from the program's name on
  std::optional<std::filesystem::path> report;
  bool uses_every_color = true;
  // Whether it is a QEMU that takes -smbios, through which its guest is told its colors.
  bool takes_smbios = false;
  // Called in the keeper, once the colors are known. It either gives the goal, or says why the
  // program is not to run and gives the exit status.
  std::function<tl::expected<PlacementGoal, int>(const SharedPlan&)> choose_goal;
  Instant began;
};

// Becomes the program or, where there is a report to write, ends as it does. Returns only if the
// program is not to run, or cannot: with the exit status that `choose_goal` gave, or an error.
Result<int> launch(Launch what);

}  // namespace cachex
