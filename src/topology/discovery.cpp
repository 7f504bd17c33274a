#include "topology/discovery.h"

#include <algorithm>

namespace cachex {
namespace {

using namespace std::chrono_literals;

// Once this many searches of a large domain find no sibling, the host is taken to have no SMT to
// offer there, and only likely pairs are tried.
constexpr int kFruitlessSearches = 2;
constexpr std::size_t kSmallDomain = 8;
constexpr Duration kLongHold = 250us;
// After a long hold, other work has the vCPUs for this many times as long.
constexpr int kRestPerHold = 3;

class Discovery {
 public:
  Discovery(const DistanceMeter& meter, const Topology& previous)
      : meter_(meter), previous_(previous) {
    for (const LlcDomain& domain : previous.domains) {
      for (const CpuId cpu : domain.cpus) {
        previous_leader_[cpu] = domain.id();
      }
    }
  }

  Topology run(std::span<const CpuId> cpus) && {
    for (const CpuId cpu : cpus) {
      place(cpu);
    }
    for (const LlcDomain& domain : found_.domains) {
      find_cores(domain.cpus);
    }
    return std::move(found_);
  }

 private:
  std::optional<Distance> distance(CpuId first, CpuId second) {
    const auto [known, is_new] = distances_.try_emplace(std::minmax(first, second));
    if (is_new) {
      known->second = meter_.measure(first, second);
    }
    return known->second;
  }

  // Sharing an LLC is transitive, so one member of each domain stands for it.
  void place(CpuId cpu) {
    std::size_t likeliest = domain_of_.empty() ? 0 : domain_of_.rbegin()->second;
    if (const auto leader = previous_leader_.find(cpu);
        leader != previous_leader_.end() && domain_of_.contains(leader->second)) {
      likeliest = domain_of_.at(leader->second);
    }
    bool apart_from_all = true;
    for (std::size_t i = 0; i < found_.domains.size(); ++i) {
      const std::size_t index = (likeliest + i) % found_.domains.size();
      const auto measured = distance(found_.domains[index].id(), cpu);
      if (measured && measured != Distance::kApart) {
        found_.domains[index].cpus.push_back(cpu);
        domain_of_[cpu] = index;
        return;
      }
      apart_from_all &= measured.has_value();
    }
    if (apart_from_all) {
      domain_of_[cpu] = found_.domains.size();
      found_.domains.push_back({{cpu}});
    }
  }

  void find_cores(std::vector<CpuId> single) {
    const bool small = single.size() <= kSmallDomain;
    int fruitless = 0;
    while (!single.empty()) {
      const CpuId cpu = single.front();
      single.erase(single.begin());
      found_.core_of[cpu] = cpu;
      // The likely siblings go first: the one from last time, and the one at the distance by which
      // this host numbers them.
      const auto unlikely = std::ranges::stable_partition(single, [&](CpuId other) {
        const auto before = previous_.core_of.find(other);
        return number(other) - number(cpu) == sibling_distance_ ||
               (before != previous_.core_of.end() && before->second == cpu);
      });
      const bool search_all = small || fruitless < kFruitlessSearches;
      const auto end = search_all ? single.end() : unlikely.begin();
      const auto sibling = std::find_if(single.begin(), end, [&](CpuId other) {
        return distance(cpu, other).value_or(Distance::kApart) < Distance::kSameLlc;
      });
      if (sibling == end) {
        ++fruitless;
      } else {
        fruitless = 0;
        sibling_distance_ = number(*sibling) - number(cpu);
        found_.core_of[*sibling] = cpu;
        if (distance(cpu, *sibling) == Distance::kStacked) {
          found_.stacked.insert({cpu, *sibling});
        }
        single.erase(sibling);
      }
      std::ranges::sort(single);
    }
  }

  const DistanceMeter& meter_;
  const Topology& previous_;
  std::map<CpuId, CpuId> previous_leader_;
  std::map<std::pair<CpuId, CpuId>, std::optional<Distance>> distances_;
  std::map<CpuId, std::size_t> domain_of_;
  int sibling_distance_ = 1;
  Topology found_;
};

}  // namespace

// SMT siblings pass a line through their L1, faster than the LLC serves one. Within one LLC a
// transfer takes as long as two to four LLC hits, and between LLCs at least about as long as DRAM.
// Chains overstate the LLC's latency by the lines that missed it.
DistanceMeter::DistanceMeter(Machine& machine, const Calibration& calibration, Holds& holds)
    : machine_(&machine),
      holds_(&holds),
      same_core_below_((calibration.times_chains ? 0.5 : 0.9) * calibration.llc_ticks),
      same_llc_below_(std::min(calibration.dram_ticks, 6 * calibration.llc_ticks)) {}

Distance DistanceMeter::distance(double one_way_ticks) const {
  if (one_way_ticks < same_core_below_) {
    return Distance::kSameCore;
  }
  return one_way_ticks < same_llc_below_ ? Distance::kSameLlc : Distance::kApart;
}

Transfer DistanceMeter::transfer(CpuId first, CpuId second, Duration patience) const {
  const Transfer result = machine_->transfer(first, second, patience, holds_->longest);
  if (result.held > kLongHold && holds_->longest > 0s) {
    holds_->long_ones.push_back(result.held);
    machine_->sleep_until(machine_->now() + kRestPerHold * std::min(result.held, holds_->longest));
  }
  return result;
}

std::optional<Distance> DistanceMeter::glance(CpuId first, CpuId second) const {
  const Transfer result = transfer(first, second, 500us);
  return result.outcome == Transfer::Outcome::kMeasured
             ? std::optional(distance(result.one_way_ticks))
             : std::nullopt;
}

std::optional<Distance> DistanceMeter::measure(CpuId first, CpuId second) const {
  constexpr int kTries = 10;
  // A busy host keeps two vCPUs apart now and then, but not this often in a row.
  constexpr int kTriesUntilStacked = 4;
  Duration patience = 1ms;
  std::optional<Distance> last;
  int never_together = 0;
  for (int tries = 0; tries < kTries && machine_->sleep_until({}); ++tries) {
    const Transfer result = transfer(first, second, patience);
    if (result.outcome == Transfer::Outcome::kMeasured) {
      if (const Distance now = distance(result.one_way_ticks); std::exchange(last, now) == now) {
        return now;
      }
      continue;
    }
    if (result.outcome == Transfer::Outcome::kNeverTogether && !last &&
        ++never_together == kTriesUntilStacked) {
      return Distance::kStacked;
    }
    patience = std::min<Duration>(2 * patience, 16ms);
  }
  return last;
}

Topology discover_topology(const DistanceMeter& meter, std::span<const CpuId> cpus,
                           const Topology& previous) {
  return Discovery(meter, previous).run(cpus);
}

}  // namespace cachex
