#include "why/signal_log.h"

#include <cmath>

#include "agent/coordinator.h"
#include "sensors/core/core.h"
#include "sensors/memory/memory.h"
#include "sensors/retention/retention.h"

namespace cachex {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLogInterval = 100ms;
// A snapshot's samples are about this old.
constexpr Duration kSampleAge = 100ms;
constexpr Duration kPatienceWithSensors = 30s;

template <typename Kind>
std::unique_ptr<Sensor> light_sensor(Workbench& bench, Random random) {
  return std::make_unique<Kind>(bench, random);
}

}  // namespace

SignalLog::SignalLog() : done_(std::async(std::launch::async, &SignalLog::measure, this)) {}

void SignalLog::measure() {
  ProbeSettings settings;
  settings.interval = kLogInterval;
  // Only pauses tell the neighbors' evictions from ours while the command runs.
  settings.pauses.interval = 250ms;
  settings.smoothing.half_life = 2s;
  // Building eviction sets would slow the command for seconds.
  const Coordinator::Owner owner = {
      .settings = [&] { return settings; },
      .snapshot =
          [this](const Snapshot& snapshot) {
            note(snapshot);
            return true;
          },
      .sensors = {light_sensor<CoreSensor>, light_sensor<MemorySensor>,
                  light_sensor<RetentionSensor>}};
  Coordinator(machine_, Manner::kUnobtrusive, Random::unpredictable(), owner).run();
}

void SignalLog::note(const Snapshot& snapshot) {
  const std::scoped_lock lock(mutex_);
  failure_ = snapshot.rate_health().failure;
  has_weights_ = snapshot.has_weights;
  if (!snapshot.latest_slowdown) {
    return;
  }
  Entry entry = {snapshot.taken - kSampleAge, {}};
  entry.values.fill(kNoValue);
  for (const Cause cause : kCauses) {
    entry.values[cause] = snapshot.latest_slowdown->by_cause[cause].value_or(kNoValue);
  }
  if (snapshot.slowdown->by_cause[kCache]) {
    // The host's slowdown stretches this one, which must not stand in for it.
    entry.values[kOwnWork] = snapshot.slowdown->own_work / (1 + snapshot.slowdown->total());
  }
  entries_.push_back(entry);
}

Result<> SignalLog::wait_for_reading() {
  const Instant end = steady_now() + kPatienceWithSensors;
  while (done_.wait_for(kLogInterval) != std::future_status::ready) {
    const std::scoped_lock lock(mutex_);
    if (!entries_.empty()) {
      return {};
    }
    if (!has_weights_) {
      return fail(Reason::kUnsupported, std::string(kNoWeights), std::string(kHowToFitWeights));
    }
    if (steady_now() > end) {
      return fail(failure_.value_or(
          Error{Reason::kSystem, "no sensor gives a reading", "cachex doctor says why"}));
    }
  }
  done_.get();
  return fail(Reason::kStopped, "stopped before the first reading");
}

void SignalLog::finish() {
  done_.wait_for(kSampleAge + kLogInterval);
  machine_.stop();
  done_.get();
}

BySuspect<double> SignalLog::mean_between(Instant from, Instant to) const {
  BySuspect<double> sums{};
  BySuspect<double> weights{};
  // An entry stands until the next, but not through a gap in the readings.
  constexpr Duration kLongestStand = 3 * kLogInterval;
  for (auto entry = std::ranges::lower_bound(entries_, from - kLongestStand, {}, &Entry::time);
       entry != entries_.end() && entry->time < to; ++entry) {
    const Instant next = entry + 1 == entries_.end() ? to : entry[1].time;
    const double overlap =
        seconds(std::min({next, to, entry->time + kLongestStand}) - std::max(entry->time, from));
    for (std::size_t suspect = 0; suspect < kSuspects; ++suspect) {
      if (overlap > 0 && std::isfinite(entry->values[suspect])) {
        sums[suspect] += overlap * entry->values[suspect];
        weights[suspect] += overlap;
      }
    }
  }
  std::ranges::transform(sums, weights, sums.begin(), [](double sum, double weight) {
    return weight > 0 ? sum / weight : kNoValue;
  });
  return sums;
}

}  // namespace cachex
