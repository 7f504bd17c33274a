// One timed run of a command, with no input and its output discarded.
#pragma once

#include <optional>
#include <vector>

#include "base/result.h"
#include "base/units.h"

namespace cachex {

struct TimedRun;

struct Ending {
  int status;
  Duration time;
  Duration cpu_time;
  Duration waiting;  // of its first thread for a vCPU; zero where the kernel does not count that
  std::string last_errors;
};

// Without a vCPU, the command may run wherever we may.
Ending run_to_end(std::vector<std::string> words, std::optional<CpuId> cpu);
tl::unexpected<Error> command_failed(const Ending& ending);

Result<TimedRun> time_ordinary(const std::vector<std::string>& command, std::optional<CpuId> cpu);

// Times the command under `cachex run` with these flags.
Result<TimedRun> time_colored(const std::vector<std::string>& command, std::optional<CpuId> cpu,
                              const std::vector<std::string>& flags);

}  // namespace cachex
