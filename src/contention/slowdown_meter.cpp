#include "contention/slowdown_meter.h"

#include "contention/arm_weights.h"

namespace cachex {
namespace {

// Every vCPU counts as at least this busy, so that an idle VM has the plain mean.
constexpr double kLeastWeight = 0.01;
constexpr double kLeastCoverage = 1.0 / 3;
// A domain whose vCPUs work less than this, all told, evicts nothing to speak of.
constexpr double kIdleDomain = 0.05;

using Signals = ByCause<std::optional<double>>;

// Each cause gets the same share of the slowdown as it has of the exponent, so that they add up.
Slowdown weighed(const Signals& signals, const ByCause<double>& weights) {
  double exponent = 0;
  for (const Cause cause : kCauses) {
    exponent += weights.at(cause) * signals.at(cause).value_or(0);
  }
  Slowdown slowdown;
  for (const Cause cause : kCauses) {
    if (const std::optional<double> signal = signals.at(cause)) {
      slowdown.by_cause.at(cause) =
          exponent > 0 ? std::expm1(exponent) * weights.at(cause) * *signal / exponent : 0;
    }
  }
  return slowdown;
}

}  // namespace

std::optional<Weights> weights_for(bool is_x86, std::string_view cpu_model) {
  if (is_x86) {
    return Weights{kWeights, kCacheHeavyWeights};
  }
  const auto row =
      std::ranges::find(kArmWeights, cpu_model, [](const auto& one) { return one.first; });
  return row != kArmWeights.end() ? std::optional(row->second) : std::nullopt;
}

// Says how many of the domain's vCPUs have worked, for as long back as the signals reach.
std::optional<double> SlowdownMeter::busy_cpus(const LlcReading& llc,
                                               const Snapshot& snapshot) const {
  if (!std::ranges::all_of(llc.domain.cpus,
                           [&](CpuId cpu) { return snapshot.busy_shares.contains(cpu); })) {
    return std::nullopt;
  }
  double busy = 0;
  for (const auto& [cpu, share] : snapshot.busy_shares) {
    // A vCPU out of reach may be in any domain.
    if (std::ranges::binary_search(llc.domain.cpus, cpu) ||
        !snapshot.topology.core_of.contains(cpu)) {
      busy += std::max(share, busy_shares_.at(cpu).mean());
    }
  }
  return busy;
}

std::optional<SlowdownMeter::Signal> SlowdownMeter::signal(
    Cause cause, const Snapshot& snapshot, const std::map<CpuId, double>& weights) const {
  Signal sum;
  double all_weight = 0;
  const auto add = [&](CpuId where, double weight, double hosts_share, double least_share) {
    const auto found = signals_.at(cause).find(where);
    if (found == signals_.at(cause).end() ||
        !found->second.has_value_since(snapshot.taken - fresh_for_)) {
      return;
    }
    const MovingAverage& average = found->second;
    sum.weight += weight;
    sum.smoothed += weight * hosts_share * average.mean();
    sum.latest += weight * hosts_share * average.latest();
    sum.own += weight * (1 - hosts_share) * average.mean();
    sum.chance = std::hypot(sum.chance, weight * hosts_share * average.uncertainty());
    sum.doubt += weight * (hosts_share - least_share) * average.mean();
  };
  for (const LlcReading& llc : snapshot.llcs) {
    double domains_weight = 0;
    for (const CpuId cpu : llc.domain.cpus) {
      const double weight = weights.contains(cpu) ? weights.at(cpu) : kLeastWeight;
      domains_weight += weight;
      if (cause == kSibling || cause == kClock) {
        add(cpu, weight, 1, 1);
      }
    }
    if (cause == kCache || cause == kMemory) {
      all_weight += domains_weight;
      const double busy = std::min(1.0, busy_cpus(llc, snapshot).value_or(1));
      if (const std::optional<double> share = busy < kIdleDomain ? 1 : llc.neighbors_share) {
        add(llc.domain.id(), domains_weight, *share,
            std::lerp(*share, llc.least_neighbors_share, busy));
      }
    }
  }
  // An idle domain must not speak for a busy one. Idle vCPUs, though, are not watched.
  if (sum.weight == 0 || sum.weight < kLeastCoverage * all_weight) {
    return std::nullopt;
  }
  for (double* part : {&sum.smoothed, &sum.latest, &sum.own, &sum.chance, &sum.doubt}) {
    *part = std::max(0.0, *part / sum.weight);
  }
  return sum;
}

void SlowdownMeter::assess(Snapshot& snapshot, const std::optional<Weights>& model,
                           const std::map<CpuId, Duration>& busy_time) {
  std::map<CpuId, double> weights;
  for (const auto& [cpu, share] : snapshot.busy_shares) {
    MovingAverage& busy = busy_shares_[cpu];
    busy.add(share, snapshot.taken, half_life_);
    weights[cpu] = std::max(kLeastWeight, busy.mean());
  }
  const Weights fitted = model.value_or(Weights{});
  Signals smoothed;
  Signals latest;
  double own = 0;
  double chance = 0;
  double doubt = 0;
  for (const Cause cause : kCauses) {
    if (const std::optional<Signal> found = signal(cause, snapshot, weights)) {
      smoothed.at(cause) = found->smoothed;
      latest.at(cause) = found->latest;
      own += fitted.usual.at(cause) * found->own;
      chance = std::hypot(chance, fitted.usual.at(cause) * found->chance);
      doubt += fitted.usual.at(cause) * found->doubt;
    }
  }
  snapshot.signals = smoothed;
  snapshot.has_weights = model.has_value();
  if (model && smoothed != Signals{}) {
    Slowdown& slowdown = snapshot.slowdown.emplace(weighed(smoothed, fitted.usual));
    const double stretch = 1 + slowdown.total();
    slowdown.uncertainty =
        std::hypot(stretch * chance, stretch * doubt, kModelError * slowdown.total());
    slowdown.cache_heavy = weighed(smoothed, fitted.cache_heavy).total();
    slowdown.own_work = stretch * std::expm1(own);
    snapshot.latest_slowdown = weighed(latest, fitted.usual);
  }
  credit(snapshot, fitted, busy_time);
}

// The counters take each signal's latest sample, so that they do not lag as the smoothed figure
// does.
void SlowdownMeter::credit(Snapshot& snapshot, const Weights& model,
                           const std::map<CpuId, Duration>& busy_time) {
  std::map<CpuId, double> worked;
  double all_worked = 0;
  for (const auto& [cpu, core] : snapshot.topology.core_of) {
    if (busy_time.contains(cpu) && busy_time_.contains(cpu)) {
      all_worked += worked[cpu] = std::max(0.0, seconds(busy_time.at(cpu) - busy_time_.at(cpu)));
      // A vCPU that has just woken may have no signal yet, and then the others speak for it.
      worked[cpu] += 1e-6;
    }
  }
  busy_time_ = snapshot.llcs.empty() ? decltype(busy_time_){} : busy_time;
  Signals latest;
  for (const Cause cause : kCauses) {
    latest.at(cause) = signal(cause, snapshot, worked).value_or(Signal{}).latest;
  }
  const Slowdown suffered = weighed(latest, model.usual);
  for (const Cause cause : kCauses) {
    signal_seconds_.at(cause) += all_worked * latest.at(cause).value_or(0);
    // The time that they worked already includes what was lost.
    lost_seconds_.at(cause) +=
        all_worked * suffered.by_cause.at(cause).value_or(0) / (1 + suffered.total());
  }
  snapshot.busy_seconds = busy_seconds_ += all_worked;
  snapshot.signal_seconds = signal_seconds_;
  snapshot.lost_seconds = lost_seconds_;
}

}  // namespace cachex
