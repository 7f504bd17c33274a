#include "placement/keeper_process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>

#include "os/futex.h"

namespace cachex {
namespace {

// These limit the memory for learning the colors. Half of it may go into digging past pages that
// others have freed by color.
constexpr std::size_t kLearningBytes = 2048 * kMiB;
constexpr std::size_t kModestLearningBytes = 72 * kMiB;

// The keeper must not hold the program's pipes open, or their readers would see no end of file.
void close_all_but(std::initializer_list<int> kept) {
  std::error_code ignored;
  std::vector<int> open;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    open.push_back(std::stoi(entry.path().filename()));
  }
  for (const int fd : open) {
    if (std::ranges::count(kept, fd) == 0) {
      close(fd);
    }
  }
}

void detach_from_program() {
  prctl(PR_SET_NAME, "cachex-keeper");
  std::ignore = chdir("/");
  // A write that hits a limit or a closed pipe then fails, where it would kill the keeper.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  // If memory runs out, the keeper goes first.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
}

// A seccomp filter that would kill the program for one of the library's calls kills the keeper now.
// Each call fails, or does nothing.
void rehearse_librarys_calls() {
  for (const long number : {SYS_timer_create, SYS_timer_settime, SYS_timer_delete, SYS_sigaltstack,
                            SYS_setitimer, SYS_get_mempolicy, SYS_move_pages, SYS_getcpu,
                            SYS_connect, SYS_getsockopt, SYS_close_range, SYS_sched_yield}) {
    syscall(number, -1L, -1L, -1L, -1L, -1L, -1L);
  }
}

bool has_ended(const FileDescriptor& process) {
  pollfd watched{process.get(), POLLIN, 0};
  return poll(&watched, 1, 0) > 0;
}

struct KeeperLife {
  const Launch& what;
  KeeperNews& news;
  FileDescriptor first_process;
  std::string first_statm;
  FileDescriptor starting;  // The launcher waits until this is closed.
  bool warns;

  Result<> live() {
    rehearse_librarys_calls();
    Result<SharedPlan> shared =
        share_plan(what.uses_every_color ? kModestLearningBytes : kLearningBytes);
    CACHEX_TRY(shared);
    const auto goal = what.choose_goal(*shared);
    if (!goal) {
      news.exit_status = goal.error();
      news.state = KeeperNews::State::kRefused;
      return {};
    }
    std::uint64_t token = 0;
    std::ignore = getrandom(&token, sizeof(token), 0);
    Result<Keeper> keeper = Keeper::open(*shared, *goal, token);
    CACHEX_TRY(keeper);
    announce(*shared, *goal, token);
    serve_first_process(*shared, *keeper);
    // A process is not attached during an exec, so the keeper ends only after it has found no
    // process several times in a row.
    for (Instant last_seen = steady_now();
         steady_now() - last_seen < std::chrono::seconds(1) && keeper->may_stay();) {
      keeper->serve(-1, [](const Tally&) {});
      last_seen = shared->attached_processes() > 1 ? steady_now() : last_seen;
    }
    return {};
  }

  void note_goal(const SharedPlan& shared, const PlacementGoal& goal) {
    std::bitset<kMaxColors> chosen;
    for (const ColorByte color : goal.colors) {
      chosen.set(color);
    }
    news.outcome.colors = shared.classifier.settings().colors;
    news.outcome.epoch = shared.naming.epoch;
    news.outcome.chosen = chosen;
    news.outcome.keeps_huge_pages = goal.keeps_huge_pages;
    news.outcome.places_all = goal.coverage == Coverage::kAll;
  }

  void announce(const SharedPlan& shared, const PlacementGoal& goal, std::uint64_t token) {
    news.process = getpid();
    note_goal(shared, goal);
    fmt::format_to(news.plan_variable.data(), "{}:{}:{}", shared.segment, token,
                   shared.plan->seccomp_filters);
    news.state = KeeperNews::State::kServing;
    starting = FileDescriptor();
  }

  void serve_first_process(const SharedPlan& shared, Keeper& keeper) {
    RunOutcome& outcome = news.outcome;
    while (!has_ended(first_process) && keeper.may_stay()) {
      keeper.serve(first_process.get(), [&](const Tally& tally) {
        note_goal(shared, keeper.goal());
        outcome.tally = tally;
      });
      std::uint64_t mapped = 0;
      std::uint64_t resident = 0;
      std::ifstream(first_statm) >> mapped >> resident;
      outcome.note_resident(resident);
      // A server or a VM may not end for months.
      news.warner.warn_if_far_short(outcome);
    }
    if (!has_ended(first_process)) {
      warn("placing has ended, to leave the last of the memory to the program. Raise its limit");
    } else if (warns) {
      news.warner.warn_at_end(outcome);
    }
    dup2(first_process.get(), STDERR_FILENO);
  }
};

[[noreturn]] void be_keeper(KeeperLife& life, int library) {
  close_all_but({STDERR_FILENO, life.first_process.get(), life.starting.get(), library});
  detach_from_program();
  Result<> lived;
  try {
    lived = life.live();
  } catch (const std::exception& error) {
    lived = fail(Reason::kSystem, error.what(), "Check ulimit -u and -v");
  }
  if (!lived && life.starting) {
    warn_of_ordinary_pages(lived.error().message());
    life.news.state = KeeperNews::State::kGaveUp;
  }
  _exit(0);
}

}  // namespace

Result<KeeperNews*> start_keeper(const Launch& what, const FileDescriptor& library, bool warns) {
  const auto cannot_start = [](int error) {
    return fail(
        Reason::kSystem, fmt::format("cannot start a second process: {}", errno_text(error)),
        "Raise the limits on processes and open files (ulimit -u and -n), and allow pidfd_open");
  };
  void* shared =
      mmap(nullptr, sizeof(KeeperNews), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  FileDescriptor self(static_cast<int>(syscall(SYS_pidfd_open, getpid(), 0)));
  std::array<int, 2> ends{};
  if (shared == MAP_FAILED || !self || pipe2(ends.data(), O_CLOEXEC) != 0) {
    return cannot_start(errno);
  }
  const FileDescriptor started(ends[0]);
  KeeperLife life{what,
                  *new (shared) KeeperNews{},
                  std::move(self),
                  fmt::format("/proc/{}/statm", getpid()),
                  FileDescriptor(ends[1]),
                  warns};
  // The keeper is forked from a child that ends at once, so that the program has no child that it
  // does not know of.
  const pid_t child = fork();
  if (child == 0) {
    setsid();
    const pid_t keeper = fork();
    if (keeper == 0) {
      be_keeper(life, library.get());
    }
    if (keeper < 0) {
      life.news.exit_status = errno;
    }
    _exit(0);
  }
  if (child < 0) {
    return cannot_start(errno);
  }
  waitpid(child, nullptr, 0);
  life.starting = FileDescriptor();
  for (char nothing = 0; read(started.get(), &nothing, 1) != 0;) {
  }
  if (life.news.state == KeeperNews::State::kStarting) {
    return life.news.exit_status != 0
               ? cannot_start(life.news.exit_status)
               : fail(Reason::kSystem, "the process that learns the colors was killed",
                      "Look for a seccomp filter or a tight limit on memory");
  }
  return &life.news;
}

}  // namespace cachex
