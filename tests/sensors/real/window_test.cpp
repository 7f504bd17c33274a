// The whole probe on this machine's own CPU, against the one loss that is always known.
#include <gmock/gmock.h>

#include "machine/linux/linux_machine.h"
#include "sensors/prime_probe/selection.h"
#include "sensors/prime_probe/set_builder.h"

namespace cachex {
namespace {

using namespace std::chrono_literals;

TEST(RealCpu, AWindowLosesAllLinesThatAreFlushed) {
  LinuxMachine machine({}, {});
  TopologyTracker tracker(machine);
  TaskRunner runner(machine, tracker);
  Random random(1);
  // Like the agent, it tries again when a noisy host spoils a build.
  Result<std::shared_ptr<EvictionSets>> sets = fail(Reason::kStopped, "not built");
  for (int tries = 0; tries < 5 && !sets; ++tries) {
    machine.sleep_until(machine.now() + tries * 1s);
    sets = SetBuilder(runner, 256 * kMiB, random.fork(), [](const std::string&) {
           }).begin(std::nullopt);
  }
  if (!sets) {
    ASSERT_THAT(sets.error().reason,
                testing::AnyOf(Reason::kTopology, Reason::kEvictionSets, Reason::kUnsupported));
    GTEST_SKIP() << sets.error().message();
  }

  constexpr int kWindows = 20;
  Rotation rotation;
  Counts counts;
  int windows = 0;
  for (const Instant end = machine.now() + 1min; windows < kWindows && machine.now() < end;) {
    machine.sleep_until(machine.now() + 3ms);
    tracker.refresh();
    tracker.check(TopologyTracker::Check::kSome);
    const std::vector<Crew> crews = tracker.crews((*sets)->needs_helper);
    if (crews.empty()) {
      continue;
    }
    const Selection selection(**sets, 1024, rotation, random);
    WindowPlan plan = selection.plan();
    plan.crew = crews.front();
    plan.after_wait = selection.flushes(1);
    const WindowResult result = machine.window(plan);
    if (!result.undisturbed) {
      continue;
    }
    // Like the agent, it drops a window whose lines did not arrive.
    if (const Counts one = selection.count(result).total(); one.zero_survivors > 0.5 * one.lines) {
      counts += one;
      ++windows;
    }
  }
  if (windows < kWindows) {
    GTEST_SKIP() << "the host disturbed nearly all windows";
  }
  RecordProperty("percent_kept", static_cast<int>(100 * counts.zero_survivors / counts.lines));
  RecordProperty("percent_left_after_flush",
                 static_cast<int>(100 * counts.survivors / counts.lines));
  EXPECT_LT(counts.survivors, 0.1 * counts.lines);
}

}  // namespace
}  // namespace cachex
