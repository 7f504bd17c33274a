// Times a command again and again, on ordinary pages and under each number of colors.
#pragma once

#include <functional>

#include "base/result.h"
#include "profile/profile_entry.h"

namespace cachex {

struct ProfileRequest {
  std::vector<std::string> command;
  std::size_t repeat = 5;
  std::string counts;  // the numbers of colors, as a list; empty for all
  RunOptions run;
};

using ProfileProgress = std::function<void(const std::string&)>;

CpuId last_allowed_cpu();
// Runs the command once, which fills the page cache. Returns the machine's number of colors.
Result<std::size_t> warm_up(const ProfileRequest& request, const ProfileProgress& progress);
// Returns the numbers of colors to try, where 0 is for ordinary pages.
Result<std::vector<std::size_t>> counts_to_try(const ProfileRequest& request,
                                               std::size_t machine_colors);

Result<ProfileRuns> time_in_rounds(const ProfileRequest& request, std::size_t machine_colors,
                                   std::vector<std::size_t> counts,
                                   const ProfileProgress& progress);

}  // namespace cachex
