#include "reading/snapshot.h"

#include <algorithm>

namespace cachex {

void ProbeTotals::count_pauses(std::span<const Duration> lengths) {
  for (const Duration length : lengths) {
    ++pauses.at(std::ranges::lower_bound(kPauseBucketSeconds, seconds(length)) -
                kPauseBucketSeconds.begin());
    pause_seconds += seconds(length);
  }
}

ProbeTotals& ProbeTotals::operator+=(const ProbeTotals& other) {
  const auto add = [&](auto counts) {
    std::ranges::transform(this->*counts, other.*counts, (this->*counts).begin(), std::plus{});
  };
  add(&ProbeTotals::failures);
  add(&ProbeTotals::drops);
  add(&ProbeTotals::rebuilds);
  add(&ProbeTotals::pauses);
  cycles += other.cycles;
  regroupings += other.regroupings;
  pause_seconds += other.pause_seconds;
  return *this;
}

bool Snapshot::up() const {
  return std::ranges::any_of(llcs,
                             [](const auto& llc) { return llc.rates.all_causes.has_value(); });
}

SensorHealth Snapshot::rate_health() const {
  const auto health_of = [&](std::string_view name) {
    return sensors.contains(name) ? sensors.at(name) : SensorHealth{};
  };
  SensorHealth health = health_of(kPrimeProbe);
  if (const SensorHealth lone_lines = health_of(kRetention); !health.is_up(taken)) {
    if (up() && lone_lines.is_up(taken)) {
      return lone_lines;
    }
    health.failure = lone_lines.failure ? lone_lines.failure : health.failure;
    health.last_success = std::max(health.last_success, lone_lines.last_success);
  }
  if (groundwork_failure && !health.is_up(taken)) {
    health.failure = groundwork_failure;
  }
  return health;
}

Instant Snapshot::expires() const {
  std::optional<Instant> first;
  for (const auto& [name, health] : sensors) {
    if (health.is_up(taken)) {
      first = std::min(first.value_or(Instant::max()), health.expires);
    }
  }
  return first.value_or(Instant{});
}

std::string_view Snapshot::down_reason() const {
  if (disabled) {
    return "disabled";
  }
  const SensorHealth health = rate_health();
  if (health.failure) {
    return name(health.failure->reason);
  }
  return health.last_success ? "stale" : "starting";
}

Snapshot Snapshot::expired() const {
  Snapshot left = *this;
  for (auto& [name, health] : left.sensors) {
    health.expires = {};
  }
  left.coverage = 0;
  left.hottest_first.clear();
  left.cores.clear();
  left.differences.reset();
  left.workloads.reset();
  left.busy_shares.clear();
  left.slowdown = left.latest_slowdown = std::nullopt;
  left.signals = {};
  left.steal_share.reset();
  for (LlcReading& llc : left.llcs) {
    const LlcReading full = std::exchange(llc, {});
    llc.domain = full.domain;
    llc.advertised_bytes = full.advertised_bytes;
    llc.totals = full.totals;
  }
  return left;
}

}  // namespace cachex
