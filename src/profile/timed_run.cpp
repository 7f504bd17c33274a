#include "profile/timed_run.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/exit_status.h"
#include "os/affinity.h"
#include "os/file_descriptor.h"
#include "os/futex.h"
#include "os/system_files.h"
#include "placement/program.h"
#include "placement/supervisor.h"
#include "profile/profile.h"

namespace cachex {
namespace {

// Learning the colors can fail beside a busy neighbor, and a long profile should outlast that.
constexpr int kStartAttempts = 3;

int checked_call(int result) {
  return result >= 0
             ? result
             : throw std::system_error(errno, std::generic_category(), "cannot run the command");
}

std::string tail_of(const FileDescriptor& file) {
  constexpr off_t kMostBytes = 2000;
  const off_t size = lseek(file.get(), 0, SEEK_END);
  std::string text(std::min(size, kMostBytes), '\0');
  text.resize(checked_call(pread(file.get(), text.data(), text.size(), size - std::ssize(text))));
  text.erase(text.find_last_not_of('\n') + 1);
  return text;
}

Duration duration_of(const timeval& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::microseconds(time.tv_usec);
}

Duration run_queue_wait(pid_t process) {
  std::istringstream fields(read_system_file(fmt::format("/proc/{}/schedstat", process)));
  std::int64_t running = 0;
  std::int64_t waiting = 0;
  fields >> running >> waiting;
  return Duration(waiting);
}

TimedRun from_report(const nlohmann::json& report, const Ending& ending) {
  const auto duration = [&](const char* key) {
    return scaled(std::chrono::seconds(1), report.at("seconds").at(key).get<double>());
  };
  const auto colored = report.at("colored_pages").get<double>();
  const auto uncolored =
      report.at("uncolored_pages").get<double>() + report.at("unseen_pages").get<double>();
  return {.time = duration("command"),
          .cpu_time = ending.cpu_time,
          .placing = duration("placing"),
          .startup = ending.time - duration("command"),
          .machine_colors = report.at("colors"),
          .colored_share = colored == 0 ? 0 : colored / (colored + uncolored),
          .had_huge_pages = report.at("uncolored_by_cause").value("huge", 0.0) > 0};
}

}  // namespace

Ending run_to_end(std::vector<std::string> words, std::optional<CpuId> cpu) {
  std::vector<char*> arguments;
  std::ranges::transform(words, std::back_inserter(arguments),
                         [](std::string& word) { return word.data(); });
  arguments.push_back(nullptr);
  const FileDescriptor nothing(checked_call(open("/dev/null", O_RDWR | O_CLOEXEC)));
  const FileDescriptor errors(checked_call(memfd_create("cachex-errors", MFD_CLOEXEC)));
  // While SIGCHLD is ignored, a child leaves no status.
  std::signal(SIGCHLD, SIG_DFL);
  const Instant start = steady_now();
  const pid_t child = checked_call(fork());
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(nothing.get(), STDIN_FILENO);
    dup2(nothing.get(), STDOUT_FILENO);
    dup2(errors.get(), STDERR_FILENO);
    if (!cpu || Affinity(just(*cpu)).apply(0)) {
      execvp(arguments[0], arguments.data());
    }
    std::perror(arguments[0]);
    _exit(kCannotExecute);
  }
  // The kernel's figures for the child last only until it is reaped.
  siginfo_t ended{};
  checked_call(waitid(P_PID, child, &ended, WEXITED | WNOWAIT));
  const Duration time = steady_now() - start;
  const Duration waiting = run_queue_wait(child);
  int status = 0;
  rusage usage{};
  checked_call(wait4(child, &status, 0, &usage));
  return {shell_status(status), time, duration_of(usage.ru_utime) + duration_of(usage.ru_stime),
          waiting, tail_of(errors)};
}

tl::unexpected<Error> command_failed(const Ending& ending) {
  return fail(Reason::kSystem, fmt::format("the command ended with status {}", ending.status),
              fmt::format("It must succeed each time, with no input{}{}",
                          ending.last_errors.empty() ? "" : ". It said:\n", ending.last_errors));
}

Result<TimedRun> time_ordinary(const std::vector<std::string>& command, std::optional<CpuId> cpu) {
  const Ending ending = run_to_end(command, cpu);
  if (ending.status != 0) {
    return command_failed(ending);
  }
  return TimedRun{ending.time, ending.cpu_time};
}

Result<TimedRun> time_colored(const std::vector<std::string>& command, std::optional<CpuId> cpu,
                              const std::vector<std::string>& flags) {
  // The report's file has no name, so it cannot be left behind.
  const FileDescriptor file(checked_call(memfd_create("cachex-report", MFD_CLOEXEC)));
  const std::string path = fmt::format("/proc/{}/fd/{}", getpid(), file.get());
  std::vector<std::string> words = {"/proc/self/exe", "run", "--report", path};
  words.insert(words.end(), flags.begin(), flags.end());
  words.emplace_back("--");
  words.insert(words.end(), command.begin(), command.end());
  for (int attempt = 1;; ++attempt) {
    const Ending ending = run_to_end(words, cpu);
    if (const std::string report = read_system_file(path); !report.empty()) {
      if (ending.status != 0) {
        return command_failed(ending);
      }
      const TimedRun run = from_report(nlohmann::json::parse(report), ending);
      if (run.machine_colors > 0) {
        return run;
      }
      if (attempt == kStartAttempts) {
        return fail(Reason::kColors, "there are no colors to compare:\n" + ending.last_errors);
      }
      checked_call(ftruncate(file.get(), 0));
    } else if (ending.status != kFailed || attempt == kStartAttempts) {
      const bool refused = ending.status == kWrongInput || ending.status == kCannotExecute ||
                           ending.status == kNotFound;
      return fail(
          refused ? Reason::kInput : Reason::kSystem,
          fmt::format("cachex run ended with status {}:\n{}", ending.status, ending.last_errors));
    }
  }
}

}  // namespace cachex
