// Finds out whether `cachex run` makes a command faster, and with which flags.
#pragma once

#include "profile/profiler.h"

namespace cachex {

// Tries ordinary, balanced and huge pages. Returns the text of that contest.
Result<std::string> advise_on_pages(const ProfileRequest& request, const ProfileProgress& progress);

// Tries the command beside a scan on its vCPU, with the scan confined and not. `scan` is a line for
// the shell.
Result<std::string> advise_beside(const ProfileRequest& request, const std::string& scan,
                                  const ProfileProgress& progress);

}  // namespace cachex
