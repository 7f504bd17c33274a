#include "profile/background_scan.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "os/affinity.h"
#include "os/futex.h"
#include "placement/program.h"
#include "placement/running_program.h"

namespace cachex {
namespace {

// The shell leads a process group, which it takes with it if we die.
constexpr const char* kRepeat =
    R"(trap 'kill -KILL 0' TERM; while :; do "$@" & wait $! || exit; done)";

}  // namespace

BackgroundScan::BackgroundScan(const std::vector<std::string>& words, CpuId cpu) {
  std::vector<const char*> arguments = {"sh", "-c", kRepeat, "sh"};
  std::ranges::transform(words, std::back_inserter(arguments), &std::string::c_str);
  arguments.push_back(nullptr);
  shell_ = fork();
  if (shell_ < 0) {
    throw std::system_error(errno, std::generic_category(), "cannot run the scan");
  }
  // Both do this, since either may run first.
  setpgid(shell_, shell_);
  if (shell_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
      dup2(nothing, stream);
    }
    if (Affinity(just(cpu)).apply(0)) {
      execv("/bin/sh", const_cast<char* const*>(arguments.data()));
    }
    _exit(kCannotExecute);
  }
}

BackgroundScan::~BackgroundScan() {
  kill(-shell_, SIGKILL);
  waitpid(shell_, nullptr, 0);
}

void BackgroundScan::await_placing() const {
  using namespace std::chrono_literals;
  std::vector<int> first;
  for (const Instant end = steady_now() + 10s; steady_now() < end && !failure();) {
    std::this_thread::sleep_for(50ms);
    const std::vector<int> children = children_of(shell_);
    first = first.empty() ? children : first;
    if (children != first) {
      return;
    }
    if (!first.empty() && RunningProgram::find(first[0])
                              .map(&RunningProgram::progress)
                              .value_or(PlacingProgress{})
                              .is_done) {
      return;
    }
  }
}

std::optional<int> BackgroundScan::failure() const {
  // It is left unreaped, so that its id stays that of our group.
  siginfo_t ended{};
  waitid(P_PID, shell_, &ended, WEXITED | WNOHANG | WNOWAIT);
  return ended.si_pid == shell_ ? std::optional(ended.si_status) : std::nullopt;
}

}  // namespace cachex
