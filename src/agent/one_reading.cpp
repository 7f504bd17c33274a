#include "agent/one_reading.h"

#include <fmt/format.h>

#include "agent/coordinator.h"

namespace cachex {
namespace {

using namespace std::chrono_literals;

// A run may go on this long past its duration, for the build to end and for each domain's pointer
// chases.
constexpr Duration kOvertime = 3s;
constexpr Duration kOvertimePerDomain = 500ms;

// Lone lines give a reading at once. Colors and ways are worth this much longer a wait.
constexpr Duration kPatienceWithBuilds = 10s;

// The retention sensor can be up while every window is disturbed, and then no rate ever comes.
constexpr Duration kPatienceWithLoneLines = 20s;

constexpr Duration kLongestQuickRun = 10min;

bool is_complete(const LlcReading& llc) {
  return (llc.effective_size || llc.method != RateMethod::kEvictionSets) &&
         (llc.method || llc.lacks_helper) && (llc.tier || !llc.rates.neighbors);
}

bool may_yet_have_sets(const Snapshot& snapshot) {
  if (!snapshot.sensors.contains(kPrimeProbe)) {
    return false;
  }
  const std::optional<Error>& failure = snapshot.sensors.at(kPrimeProbe).failure;
  return !failure || (failure->reason == Reason::kEvictionSets && !snapshot.geometry &&
                      snapshot.totals.failures.at(static_cast<std::size_t>(failure->reason)) <
                          kBuildsBeforeGivingUp);
}

bool may_yet_have_a_reading(const Snapshot& snapshot, Instant began) {
  const bool may_have_lone_lines =
      !snapshot.sensors.at(kRetention).failure && snapshot.taken < began + kPatienceWithLoneLines;
  return !snapshot.groundwork_failure && (may_have_lone_lines || may_yet_have_sets(snapshot));
}

// Keeps the latest reading, or else the reason why there has been none.
void keep_reading(Result<Snapshot>& result, const Snapshot& snapshot) {
  if (snapshot.up()) {
    result = snapshot;
  } else if (snapshot.rate_health().failure && !result) {
    result = fail(*snapshot.rate_health().failure);
  }
}

}  // namespace

Result<Snapshot> take_one_reading(Machine& machine, ProbeSettings settings, Duration duration,
                                  Random random, const SetBuilder::Progress& progress,
                                  const SnapshotWatcher& watch) {
  settings.interval = 100ms;
  // A dozen pauses are enough for a neighbor rate.
  settings.pauses.interval = std::clamp<Duration>(duration / 12, 250ms, settings.pauses.interval);
  settings.smoothing.half_life = 4 * duration;
  settings.smoothing.steady_tiers = false;

  Result<Snapshot> result = fail(Reason::kStopped, "stopped before the first one");
  const Instant began = machine.now();
  std::optional<Instant> end;
  std::optional<Instant> end_with_sets;
  const auto observe = [&](const Snapshot& snapshot) {
    keep_reading(result, snapshot);
    if (!result) {
      return may_yet_have_a_reading(snapshot, began);
    }
    end = end.value_or(snapshot.taken + duration);
    if (!watch(snapshot)) {
      return false;
    }
    if (snapshot.sensors.contains(kPrimeProbe) && snapshot.sensors.at(kPrimeProbe).last_success) {
      end_with_sets = end_with_sets.value_or(snapshot.taken + duration);
    } else if (may_yet_have_sets(snapshot) && snapshot.taken < *end + kPatienceWithBuilds) {
      return true;
    }
    const Duration left = end_with_sets.value_or(*end) - snapshot.taken;
    progress(left > 0s ? fmt::format("Measuring, {} s to go",
                                     std::chrono::ceil<std::chrono::seconds>(left).count())
                       : "Finishing");
    return left > 0s ||
           (!snapshot.rate_health().failure && !std::ranges::all_of(snapshot.llcs, is_complete) &&
            -left < kOvertime + std::ssize(snapshot.llcs) * kOvertimePerDomain);
  };
  Coordinator(machine, Manner::kBrisk, random, {[&] { return settings; }, observe, progress}).run();
  return result;
}

Result<Snapshot> follow_readings(Machine& machine, ProbeSettings settings, Duration duration,
                                 Random random, const SnapshotWatcher& watch) {
  // A run that somebody waits for may cost more than the agent does.
  if (duration <= kLongestQuickRun) {
    settings.interval = settings.pauses.interval = 250ms;
  }
  settings.smoothing.steady_tiers = false;

  Result<Snapshot> result = fail(Reason::kStopped, "stopped before the first one");
  const Instant began = machine.now();
  std::optional<Instant> end;
  // Sensors that are down publish seldom. Switching them off brings the snapshot that ends the run.
  const auto current_settings = [&] {
    settings.enabled = !end || machine.now() < *end + 2 * settings.interval;
    return settings;
  };
  const auto observe = [&](const Snapshot& snapshot) {
    if (snapshot.disabled) {
      return false;
    }
    keep_reading(result, snapshot);
    if (!result) {
      return may_yet_have_a_reading(snapshot, began);
    }
    end = end.value_or(snapshot.taken + duration);
    return watch(snapshot) && snapshot.taken < *end;
  };
  Coordinator(machine, Manner::kUnobtrusive, random, {current_settings, observe}).run();
  return result;
}

}  // namespace cachex
