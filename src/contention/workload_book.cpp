#include "contention/workload_book.h"

#include <cmath>

#include "contention/rank.h"

namespace cachex {
namespace {

constexpr std::size_t kMostProcessesShown = 8;
constexpr std::size_t kMostProcessesKept = 64;
// A process that has run and waited for less than this share of the time is forgotten.
constexpr double kLeastProcessLoad = 1e-4;
constexpr double kSlightShare = 0.03;

Blame::Suspect suspect_named(const std::string& workload) {
  return workload == kOtherWorkloads ? Blame::kUnknown : std::hash<std::string>{}(workload);
}

std::map<CpuId, Blame::Anchor> anchors_of(std::span<const LlcReading> llcs) {
  std::map<CpuId, Blame::Anchor> anchors;
  for (const LlcReading& llc : llcs) {
    if (!llc.neighbors_share) {
      continue;
    }
    Blame::Anchor& ours = anchors[llc.domain.id()] = {.most = 1 - llc.least_neighbors_share};
    // The ledger's share also draws on the last few minutes, in which others may have run.
    const auto& [all, neighbors] = std::tie(llc.rates.all_causes, llc.rates.neighbors);
    if (all && neighbors && significantly_hotter(*all, *neighbors)) {
      const double doubt =
          std::hypot(all->is_lower_bound ? 0 : all->uncertainty, neighbors->uncertainty);
      ours.share = 1 - neighbors->per_second / all->per_second;
      ours.least = ours.share - doubt / all->per_second;
    }
  }
  return anchors;
}

// The neighbors get what isolated windows leave to them, but nothing that a polluter causes.
std::optional<EvictionShare> neighbors_part(std::span<const LlcReading> llcs, double polluted) {
  double all = 0;
  double likely = 0;
  double least = 0;
  for (const LlcReading& llc : llcs) {
    if (llc.rates.all_causes && llc.neighbors_share) {
      const double rate = llc.rates.all_causes->per_second;
      all += rate;
      likely += rate * *llc.neighbors_share;
      least += rate * llc.least_neighbors_share;
    }
  }
  if (all <= 0) {
    return std::nullopt;
  }
  return EvictionShare{std::clamp(1 - polluted, 0.0, likely / all), (likely - least) / all};
}

// Sorts by evictions, and by CPU time where those are slight or unknown.
std::array<double, 2> badness(const Load& load) {
  const double share = load.evicted.value_or(EvictionShare{}).share;
  return {share < kSlightShare ? 0 : share, load.cpus};
}

}  // namespace

void WorkloadBook::configure(std::size_t most_names, Duration load_half_life,
                             Duration blame_half_life) {
  most_names_ = most_names;
  load_half_life_ = load_half_life;
  blame_half_life_ = blame_half_life;
}

void WorkloadBook::fade(Instant now) {
  const double elapsed = seconds(now - std::exchange(counted_, now));
  const double kept = std::exp2(-elapsed / seconds(load_half_life_));
  recent_seconds_ = kept * recent_seconds_ + elapsed;
  const auto fade_account = [&](Account& account) {
    account.recent = {kept * account.recent.ran, kept * account.recent.waited};
    std::vector<std::pair<double, int>> loads;
    for (auto& [pid, process] : account.processes) {
      process.recent = {kept * process.recent.ran, kept * process.recent.waited};
      loads.emplace_back(process.recent.ran + process.recent.waited, pid);
    }
    std::ranges::sort(loads, std::greater{});
    for (std::size_t place = 0; const auto& [load, pid] : loads) {
      if (++place > kMostProcessesKept || load < kLeastProcessLoad * recent_seconds_) {
        account.processes.erase(pid);
      }
    }
  };
  for (auto& [name, account] : named_) {
    fade_account(account);
  }
  fade_account(other_);
}

void WorkloadBook::add(std::span<const RunRecorder::Usage> usage, Instant now) {
  fade(now);
  std::map<std::string, double> spent;
  for (const RunRecorder::Usage& one : usage) {
    spent[one.workload] += seconds(one.ran);
  }
  busiest_.add(spent, most_names_, now);
  busiest_.keep_entries(named_);
  for (const RunRecorder::Usage& one : usage) {
    const auto count_in = [&](Recent& recent) {
      recent.ran += seconds(one.ran);
      recent.waited += seconds(one.waited);
    };
    Account& account = named_.contains(one.workload) ? named_.at(one.workload) : other_;
    count_in(account.recent);
    account.runqueue_seconds += seconds(one.waited);
    if (one.pid != 0) {
      account.processes[one.pid].name = one.process;
      count_in(account.processes[one.pid].recent);
    }
  }
}

void WorkloadBook::add(const LlcDomain& llc, std::span<const Window> burst, Instant now) {
  const auto add_to = [&](Blame& blame, const auto& suspect_of) {
    Blame::Burst added{now, llc.cpus, {}};
    for (const Window& window : burst) {
      std::map<Blame::Suspect, double> cpus;
      for (const RunRecorder::Run& run : window.runs) {
        cpus[suspect_of(run)] += seconds(run.ran) / seconds(window.length);
      }
      added.windows.push_back({window.length, window.rate, {cpus.begin(), cpus.end()}});
    }
    blame.add(std::move(added), blame_half_life_);
  };
  add_to(workload_blame_, [](const RunRecorder::Run& run) { return suspect_named(run.workload); });
  add_to(process_blame_, [](const RunRecorder::Run& run) { return run.pid; });
}

void WorkloadBook::judge(std::span<const LlcReading> llcs) {
  const std::map<CpuId, Blame::Anchor> anchors = anchors_of(llcs);
  workload_findings_ = workload_blame_.judge(anchors, blame_half_life_);
  process_findings_ = process_blame_.judge(anchors, blame_half_life_);
}

void WorkloadBook::forget_findings() {
  workload_findings_.clear();
  process_findings_.clear();
}

Load WorkloadBook::load_of(const Recent& recent) const {
  return recent_seconds_ > 0
             ? Load{recent.ran / recent_seconds_, recent.waited / recent_seconds_, std::nullopt}
             : Load{};
}

Workload WorkloadBook::entry(const std::string& name, const Account& account) const {
  Workload workload;
  workload.name = name;
  workload.load = load_of(account.recent);
  workload.runqueue_seconds = account.runqueue_seconds;
  if (const auto found = workload_findings_.find(suspect_named(name));
      found != workload_findings_.end()) {
    workload.load.evicted = found->second.evicted;
    workload.is_polluter = found->second.is_polluter;
    for (const Blame::Suspect suspect : found->second.alike) {
      const auto other = std::ranges::find(
          named_, suspect, [](const auto& named) { return suspect_named(named.first); });
      workload.alike.push_back(other == named_.end() ? kOtherWorkloads : other->first);
    }
  }
  for (const auto& [pid, process] : account.processes) {
    Load load = load_of(process.recent);
    if (const auto found = process_findings_.find(pid);
        found != process_findings_.end() && found->second.alike.empty()) {
      load.evicted = found->second.evicted;
    }
    workload.processes.push_back({pid, process.name, load});
  }
  std::ranges::stable_sort(workload.processes, std::greater{},
                           [](const Process& process) { return badness(process.load); });
  workload.processes.resize(std::min(workload.processes.size(), kMostProcessesShown));
  return workload;
}

Workloads WorkloadBook::reading(std::span<const LlcReading> llcs) const {
  Workloads found;
  double polluted = 0;
  for (const auto& [name, account] : named_) {
    const Workload& added = found.worst_first.emplace_back(entry(name, account));
    if (added.is_polluter || !added.alike.empty()) {
      polluted += added.load.evicted->share / static_cast<double>(1 + added.alike.size());
    }
  }
  std::ranges::stable_sort(found.worst_first, std::greater{}, [](const Workload& workload) {
    return std::pair(workload.is_polluter, badness(workload.load));
  });
  found.worst_first.push_back(entry(kOtherWorkloads, other_));
  found.neighbors = neighbors_part(llcs, polluted);
  return found;
}

}  // namespace cachex
