// The real threads. Nothing here asserts a speed: a test that fails by waiting hangs instead.
#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "base/quantile.h"
#include "machine/comb.h"
#include "machine/linux/linux_machine.h"
#include "machine/linux/pinning.h"
#include "os/affinity.h"

namespace cachex {
namespace {

using namespace std::chrono_literals;

pid_t worker_thread(CpuId cpu) {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    if (name == "cachex/" + std::to_string(number(cpu))) {
      return std::stoi(task.path().filename());
    }
  }
  return -1;
}

// 'R' if running or runnable, 'S' if asleep.
char state_of(pid_t thread) {
  std::string skipped;
  char state = '?';
  std::ifstream("/proc/self/task/" + std::to_string(thread) + "/stat") >> skipped >> skipped >>
      state;
  return state;
}

Duration process_cpu_time() {
  timespec used{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  return std::chrono::seconds(used.tv_sec) + Duration(used.tv_nsec);
}

void wait_until(const std::function<bool()>& done) {
  while (!done()) {
    std::this_thread::sleep_for(1ms);
  }
}

// Stops a thread wherever it is, as a throttled cgroup or a descheduled vCPU would.
class Stall {
 public:
  explicit Stall(pid_t thread) {
    state = kAsked;
    std::signal(SIGUSR1, [](int) {
      const int saved = errno;
      const timespec nap{0, 1000000};
      for (state = kStalled; state == kStalled;) {
        nanosleep(&nap, nullptr);
      }
      state = kOver;
      errno = saved;
    });
    tgkill(getpid(), thread, SIGUSR1);
    wait_until([] { return state == kStalled; });
  }
  Stall(const Stall&) = delete;
  Stall& operator=(const Stall&) = delete;
  ~Stall() {
    state = kReleased;
    wait_until([] { return state == kOver; });
  }

 private:
  enum State { kAsked, kStalled, kReleased, kOver };
  static inline std::atomic<State> state;
};

class RealWorkers : public testing::Test {
 protected:
  void SetUp() override {
    if (cpus.size() < 2) {
      GTEST_SKIP() << "needs two vCPUs";
    }
    const auto populate = [&](Core& core, std::size_t) { core.populate(pages); };
    ASSERT_TRUE(machine.run(just(Crew{cpus[0], cpus[1]}), 1h, populate));
  }

  WindowPlan pause_plan(bool with_helper) {
    WindowPlan plan;
    plan.crew = {cpus[0], with_helper ? std::optional(cpus[1]) : std::nullopt};
    plan.pause = {with_helper ? std::vector<CpuId>{} : std::vector{cpus[1]}, 2ms};
    plan.prime = {{Access::Kind::kTouch, pages, Comb(8).slots(0)}};
    plan.probe = {line_of(pages[0], 0), line_of(pages[1], 0)};
    plan.wait = 1ms;
    return plan;
  }

  // A busy machine spoils many windows, but not all of them for a minute.
  WindowResult undisturbed_window(const WindowPlan& plan) {
    for (const Instant end = machine.now() + 1min; machine.now() < end;) {
      WindowResult result = machine.window(plan);
      EXPECT_TRUE(plan.pause ? !result.guest_idle : result.paused == 0s);
      if (result.undisturbed) {
        return result;
      }
      machine.sleep_until(machine.now() + 2ms);
    }
    throw std::runtime_error("every window was disturbed");
  }

  static bool rests_at_normal_priority(CpuId cpu) {
    const pid_t thread = worker_thread(cpu);
    return state_of(thread) == 'S' && sched_getscheduler(thread) == SCHED_OTHER;
  }

  LinuxMachine machine{{}, {}};
  std::vector<CpuId> cpus = machine.cpus().allowed;
  std::unique_ptr<Arena> arena = machine.new_arena();
  std::vector<Page> pages = arena->grow(8).value();
};

TEST_F(RealWorkers, EachCrewRunsOnItsOwnVcpuAtNormalPriority) {
  std::array<std::pair<int, int>, 2> seen{};
  ASSERT_TRUE(machine.run(
      std::array{Crew{cpus[1]}, Crew{cpus[0]}}, 1h,
      [&](Core&, std::size_t crew) { seen.at(crew) = {sched_getcpu(), sched_getscheduler(0)}; }));
  EXPECT_EQ(seen[0], std::pair(number(cpus[1]), SCHED_OTHER));
  EXPECT_EQ(seen[1], std::pair(number(cpus[0]), SCHED_OTHER));
}

TEST_F(RealWorkers, AVcpuThatIsNotThereIsAnErrorAndNoHang) {
  EXPECT_FALSE(machine.run(just(Crew{CpuId{8000}}), 1h, [](Core&, std::size_t) { FAIL(); }));
  EXPECT_EQ(machine.transfer(cpus[0], CpuId{8000}, 1h, 2ms).outcome,
            Transfer::Outcome::kNotScheduled);
}

TEST_F(RealWorkers, AStalledPartnerSpoilsThePauseAndHoldsNobody) {
  for (const bool with_helper : {false, true}) {
    for (const CpuId stalled : {cpus[0], cpus[1]}) {
      const Stall stall(worker_thread(stalled));
      EXPECT_FALSE(machine.window(pause_plan(with_helper)).undisturbed);
      EXPECT_NE(machine.transfer(cpus[0], cpus[1], 1ms, 2ms).outcome, Transfer::Outcome::kMeasured);
      wait_until(
          [&] { return rests_at_normal_priority(cpus[0]) && rests_at_normal_priority(cpus[1]); });
    }
  }
}

TEST_F(RealWorkers, APartnerThatStallsInMidPauseHoldsNobody) {
  for (const bool with_helper : {false, true}) {
    for (const std::size_t stalled : {0, 1}) {
      const std::jthread coordinator([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          machine.window(pause_plan(with_helper));
        }
      });
      // Pauses follow each other with hardly a gap, so most stalls land inside one.
      for (int i = 0; i < 10; ++i) {
        const Stall stall(worker_thread(cpus[stalled]));
        wait_until([&] { return rests_at_normal_priority(cpus[1 - stalled]); });
      }
    }
  }
  EXPECT_EQ(sched_getscheduler(worker_thread(cpus[0])), SCHED_OTHER);
  EXPECT_EQ(sched_getscheduler(worker_thread(cpus[1])), SCHED_OTHER);
}

TEST_F(RealWorkers, ABuildThatLosesItsHelperExpires) {
  const Stall stall(worker_thread(cpus[1]));
  bool expired = true;
  EXPECT_FALSE(machine.run(just(Crew{cpus[0], cpus[1]}), 50ms, [&](Core& core, std::size_t) {
    core.touch(pages, Comb(1).slots(0));
    expired = core.expired();
  }));
  EXPECT_TRUE(expired);
}

TEST_F(RealWorkers, EveryKindOfWindowRunsUndisturbedAndSeesFlushedLinesMiss) {
  for (int kind = 0; kind < 4; ++kind) {
    WindowPlan plan = pause_plan(kind % 2 == 0);
    if (kind < 2) {
      plan.pause.reset();
    }
    plan.probe.clear();
    for (const Page page : pages) {
      plan.probe.push_back(line_of(page, 0));
    }
    // As in every real probe, since a prefetcher would follow a steady stride and hide the misses.
    Random(kind).shuffle(plan.probe);
    plan.after_wait = {{Access::Kind::kFlush, pages, Comb(8).slots(0)}};
    std::vector<Ticks> cached;
    std::vector<Ticks> flushed;
    for (int window = 0; window < 9; ++window) {
      const WindowResult result = undisturbed_window(plan);
      EXPECT_GE(result.waited.exposure, plan.wait / 4);
      EXPECT_GT(std::ranges::min(result.waited.ticks), 0);
      cached.push_back(median(result.zero.ticks));
      flushed.push_back(median(result.waited.ticks));
    }
    EXPECT_GT(median(flushed), 1.5 * median(cached)) << kind;
  }
}

TEST_F(RealWorkers, OnlyThreadsThatAreNotReallyPinnedRunSideBySide) {
  EXPECT_TRUE(machine.pins_threads());
  // This accepts one vCPU for both, as gVisor does, and runs each on another.
  std::atomic<std::size_t> threads = 0;
  const auto pretend = [&] { return Affinity(just(cpus[threads++ % 2])).apply(0); };
  bool found_out = false;
  for (int tries = 0; tries < 5000 && !found_out; ++tries) {
    found_out = run_side_by_side(pretend);
  }
  EXPECT_TRUE(found_out);
}

TEST_F(RealWorkers, AProberSoonStopsSpinningForAHelperThatIsGone) {
  WindowPlan plan = pause_plan(true);
  plan.pause.reset();
  plan.wait = 150ms;
  const Stall stall(worker_thread(cpus[1]));
  const Duration before = process_cpu_time();
  EXPECT_FALSE(machine.window(plan).undisturbed);
  EXPECT_LT(process_cpu_time() - before, 25ms);
}

TEST_F(RealWorkers, StopEndsSleepsAndBatches) {
  const std::jthread stopper([&] { machine.stop(); });
  EXPECT_TRUE(machine.run(just(Crew{cpus[0]}), 1h, [](Core& core, std::size_t) {
    while (!core.expired()) {
    }
  }));
  EXPECT_FALSE(machine.sleep_until(machine.now() + 1h));
}

TEST_F(RealWorkers, ATransferSleepsWhileItsPartnerDoesNotRun) {
  const Stall stall(worker_thread(cpus[1]));
  const Duration before = process_cpu_time();
  EXPECT_EQ(machine.transfer(cpus[0], cpus[1], 300ms, 2ms).outcome,
            Transfer::Outcome::kNotScheduled);
  EXPECT_LT(process_cpu_time() - before, 100ms);
}

}  // namespace
}  // namespace cachex
