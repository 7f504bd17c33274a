#include "topology/tracker.h"

#include <algorithm>
#include <cmath>

namespace cachex {
namespace {

using namespace std::chrono_literals;

constexpr Duration kAnswerWithin = 50ms;
constexpr Duration kWorkHalfLife = 1s;
// A change of domain is followed at once. These delays are for the rest: changes that no check saw,
// vCPUs that did not answer, and changes of core alone.
constexpr Duration kRediscoverAfter = 60s;
constexpr Duration kRetryMissingAfter = 10s;
constexpr Duration kRecheckCoresAfter = 500ms;
// A vCPU that works for no more than this share of the time counts as idle.
constexpr double kIdleShare = 0.03;
// Two domains of this many vCPUs hardly merge without a check of their members seeing it first.
// They are checked against each other in rotation, which keeps the cost in step with the VM's size.
constexpr std::size_t kLargeDomain = 4;
// The kernel counts work at its timer ticks, at least a hundred times a second.
constexpr Duration kTwoTicks = 20ms;

}  // namespace

void TopologyTracker::calibrate(const Calibration& calibration) {
  meter_.emplace(machine_, calibration, holds_);
  rediscover();
}

void TopologyTracker::refresh() {
  const Instant now = machine_.now();
  const Duration elapsed = now - std::exchange(refreshed_, now);
  const double kept = std::exp2(-seconds(elapsed) / seconds(kWorkHalfLife));
  const auto before = std::exchange(busy_time_, machine_.busy_time());
  recent_time_ = before.empty() ? 0s : scaled(recent_time_, kept) + elapsed;
  for (const auto& [cpu, total] : busy_time_) {
    const auto earlier = before.find(cpu);
    recent_work_[cpu] =
        scaled(recent_work_[cpu], kept) + (earlier == before.end() ? 0s : total - earlier->second);
  }
  const Cpus known = std::exchange(cpus_, machine_.cpus());
  if (!confined_to_.empty()) {
    std::erase_if(cpus_.allowed,
                  [&](CpuId cpu) { return std::ranges::count(confined_to_, cpu) == 0; });
  } else if (!std::ranges::includes(cpus_.tickless, cpus_.allowed)) {
    std::erase_if(cpus_.allowed,
                  [&](CpuId cpu) { return std::ranges::binary_search(cpus_.tickless, cpu); });
  }
  if (meter_ && (known != cpus_ || now >= next_discovery_)) {
    rediscover();
  }
}

void TopologyTracker::refresh_if_older_than(Duration age) {
  if (machine_.now() - refreshed_ > age) {
    refresh();
  }
}

std::optional<double> TopologyTracker::busy_share(CpuId cpu) const {
  if (recent_time_ < kTwoTicks || !busy_time_.contains(cpu)) {
    return std::nullopt;
  }
  return std::clamp(ratio(recent_work_.at(cpu).count(), recent_time_.count()), 0.0, 1.0);
}

std::map<CpuId, double> TopologyTracker::busy_shares() const {
  std::map<CpuId, double> shares;
  for (const auto& [cpu, total] : busy_time_) {
    if (const std::optional<double> share = busy_share(cpu)) {
      shares[cpu] = *share;
    }
  }
  return shares;
}

std::vector<CpuId> TopologyTracker::responsive_cpus() const {
  refusal_.reset();
  const auto answer = [&](std::span<const CpuId> cpus) {
    std::vector<Crew> crews;
    std::ranges::transform(cpus, std::back_inserter(crews), [](CpuId cpu) { return Crew{cpu}; });
    const Result<> ran = machine_.run(crews, kAnswerWithin, [](Core&, std::size_t) {});
    if (!ran && ran.error().reason == Reason::kSystem) {
      refusal_ = ran.error();
    }
    return ran.has_value();
  };
  std::vector<CpuId> cpus = cpus_.allowed;
  if (!answer(cpus)) {
    std::erase_if(cpus, [&](CpuId cpu) { return !machine_.sleep_until({}) || !answer(just(cpu)); });
  }
  return cpus;
}

void TopologyTracker::rediscover() {
  if (!meter_) {
    return;
  }
  const Topology before =
      std::exchange(topology_, discover_topology(*meter_, responsive_cpus(), topology_));
  if (!before.domains.empty() && before.domains != topology_.domains) {
    ++regroupings_;
  }
  const bool complete = topology_.core_of.size() == cpus_.allowed.size();
  next_discovery_ = machine_.now() + (complete ? kRediscoverAfter : kRetryMissingAfter);
}

TopologyTracker::Verdict TopologyTracker::check(Check scope) {
  // Each pair, and whether it should share an LLC.
  std::map<std::pair<CpuId, CpuId>, bool> pairs;
  const auto expect = [&](CpuId cpu, std::span<const CpuId> others, bool together, Check which) {
    if (which == Check::kSome && !others.empty()) {
      others = others.subspan(turn_ % others.size(), 1);
    }
    for (const CpuId other : others) {
      pairs[std::minmax(cpu, other)] = together;
    }
  };
  std::vector<CpuId> probers;  // of the small domains, or of all for Check::kSome
  std::vector<CpuId> large_probers;
  for (const LlcDomain& domain : topology_.domains) {
    const Crew crew = crew_in(domain, false);
    std::vector<CpuId> others = domain.cpus;
    std::erase(others, crew.main);
    const bool is_large = scope == Check::kAll && domain.cpus.size() >= kLargeDomain;
    expect(crew.main, others, true, scope);
    expect(crew.main, probers, false, scope);
    expect(crew.main, large_probers, false, is_large ? Check::kSome : scope);
    (is_large ? large_probers : probers).push_back(crew.main);
  }

  Verdict verdict = Verdict::kConfirmed;
  for (const auto& [pair, together] : pairs) {
    const auto agrees = [together = together](std::optional<Distance> distance) {
      return distance && (distance != Distance::kApart) == together;
    };
    std::optional<Distance> distance = meter_->glance(pair.first, pair.second);
    // Stacked vCPUs never answer each other, and waiting for them would only spin.
    if (!distance && topology_.stacked.contains(pair.first) &&
        topology_.core_of.at(pair.first) == topology_.core_of.at(pair.second)) {
      continue;
    }
    // A second look is cheap. One that waits for a busy vCPU is only worth it before a pause.
    if (!agrees(distance) && (distance || scope == Check::kAll)) {
      distance = meter_->measure(pair.first, pair.second);
    }
    if (!distance) {
      verdict = Verdict::kUnconfirmed;
      // Even a long wait got no answer. A new discovery leaves that vCPU out, so that later checks
      // do not wait for it.
      if (scope == Check::kAll) {
        rediscover();
        break;
      }
    } else if (!agrees(distance)) {
      rediscover();
      return Verdict::kChanged;
    } else if ((distance < Distance::kSameLlc) !=
               (topology_.core_of.at(pair.first) == topology_.core_of.at(pair.second))) {
      next_discovery_ = std::min(next_discovery_, machine_.now() + kRecheckCoresAfter);
    }
  }
  return verdict;
}

double TopologyTracker::coverage() const {
  return cpus_.online.empty() ? 0 : ratio(topology_.core_of.size(), cpus_.online.size());
}

std::vector<CpuId> TopologyTracker::out_of_reach() const {
  std::vector<CpuId> cpus = cpus_.online;
  std::erase_if(cpus, [&](CpuId cpu) { return topology_.core_of.contains(cpu); });
  return cpus;
}

bool TopologyTracker::idle_out_of_reach() const {
  return !cpus_.may_be_more && std::ranges::all_of(out_of_reach(), [&](CpuId cpu) {
    return busy_time_.contains(cpu) && recent_work_.at(cpu) < scaled(recent_time_, kIdleShare);
  });
}

bool TopologyTracker::stayed_idle_out_of_reach() {
  const std::vector<CpuId> cpus = out_of_reach();
  if (cpus.empty()) {
    return true;
  }
  const bool waited = machine_.sleep_until(machine_.now() + kTwoTicks);
  const std::map<CpuId, Duration> now = machine_.busy_time();
  return waited && idle_out_of_reach() && std::ranges::all_of(cpus, [&](CpuId cpu) {
           return now.contains(cpu) && now.at(cpu) == busy_time_.at(cpu);
         });
}

std::vector<CpuId> TopologyTracker::least_busy_first(std::vector<CpuId> cpus) const {
  std::ranges::stable_sort(cpus, {}, [&](CpuId cpu) {
    const auto work = recent_work_.find(cpu);
    return work == recent_work_.end() ? 0s : work->second;
  });
  return cpus;
}

std::vector<CpuId> TopologyTracker::one_per_core(const LlcDomain& domain) const {
  std::vector<CpuId> cpus;
  std::set<CpuId> cores;
  for (const CpuId cpu : least_busy_first(domain.cpus)) {
    if (cores.insert(topology_.core_of.at(cpu)).second) {
      cpus.push_back(cpu);
    }
  }
  return cpus;
}

Crew TopologyTracker::crew_in(const LlcDomain& domain, bool with_helper) const {
  const std::vector<CpuId> cpus = one_per_core(domain);
  return {cpus[0], with_helper && cpus.size() > 1 ? std::optional(cpus[1]) : std::nullopt};
}

std::vector<Crew> TopologyTracker::crews(bool with_helpers) const {
  std::map<CpuId, Crew> by_main;
  for (const LlcDomain& domain : topology_.domains) {
    const std::vector<CpuId> cpus = one_per_core(domain);
    const std::size_t size = with_helpers ? 2 : 1;
    for (std::size_t i = 0; i + size <= cpus.size(); i += size) {
      by_main[cpus[i]] = {cpus[i], with_helpers ? std::optional(cpus[i + 1]) : std::nullopt};
    }
  }
  // Before the topology is known, only one vCPU is sure to have a core to itself.
  if (topology_.domains.empty() && !with_helpers) {
    const std::vector<CpuId> cpus = least_busy_first(responsive_cpus());
    return cpus.empty() ? std::vector<Crew>{} : std::vector{Crew{cpus.front()}};
  }
  std::vector<Crew> crews;
  for (const CpuId cpu : least_busy_first(cpus_.allowed)) {
    if (by_main.contains(cpu)) {
      crews.push_back(by_main.at(cpu));
    }
  }
  return crews;
}

}  // namespace cachex
