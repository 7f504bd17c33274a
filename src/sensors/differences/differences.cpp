#include "sensors/differences/differences.h"

#include "base/quantile.h"
#include "contention/slowdown_weights.h"
#include "sensors/core/core.h"

namespace cachex {
namespace {

using namespace std::chrono_literals;

constexpr Duration kQuickestRounds = 100ms;
constexpr Duration kSlowestRounds = 1s;
// One round in so many comes at the quickest pace, which shows when differences have become brief.
constexpr std::uint64_t kRoundsPerQuickOne = 4;
constexpr Duration kPagesKeptFor = 1min;

constexpr std::size_t kLooksInRound = 5;
constexpr Duration kRoundPatience = 10ms;
constexpr Duration kRoundPause = 1ms;
// Every domain gets the same wait, since a rate depends on it.
constexpr Duration kRoundWait = 300us;
// What the looks and the check of the topology take of a vCPU, with waking up for them.
constexpr Duration kLooksAndCheck = 300us;

// The slowdown's signal for the cache, from the rate at which lines that were used once are lost.
// Lines in use were seen to last 2 to 10 times as long as those.
double loss_of_lines_in_use(double rate) {
  constexpr double kLongerLife = 5;
  double loss = 0;
  for (std::size_t age = 0; age < kAgesThatSlow; ++age) {
    loss -= std::expm1(-rate * seconds(age_of(age)) / kLongerLife) / kAgesThatSlow;
  }
  return loss;
}

}  // namespace

bool DifferencesSensor::is_on() const {
  return bench_.settings.compares_cpus && bench_.settings.pauses.longest > 0s;
}

Instant DifferencesSensor::due() const {
  if (is_on()) {
    return self_test_.due(next_round_);
  }
  return last_step_ ? *last_step_ + kPagesKeptFor : Instant::max();
}

bool DifferencesSensor::step() {
  if (!is_on()) {
    release();
    return false;
  }
  const Instant now = bench_.machine.now();
  if (!last_step_ || now - *last_step_ > 2 * kSlowestRounds) {
    resumed_ = now;
  }
  last_step_ = now;
  bench_.tracker.refresh_if_older_than(kSlowestRounds / 2);
  if (!self_test_.passes([this] { return supply_.test(); })) {
    return self_test_.take_news();
  }
  const bool worked = take_round();
  // The time for which it was off is no spell without a reading.
  if (worked || now - resumed_ > bench_.up_for()) {
    self_test_.note_sample(worked);
  }
  return self_test_.take_news() || worked;
}

bool DifferencesSensor::take_round() {
  const Instant began = bench_.machine.now();
  bench_.tracker.check(TopologyTracker::Check::kSome);
  Costs costs = core_costs();
  Duration longest_pause{};
  if (const std::vector<LlcDomain>& llcs = bench_.tracker.topology().domains; llcs.size() > 1) {
    if (!supply_.provide()) {
      self_test_.repeat();
      return false;
    }
    for (const LlcDomain& llc : llcs) {
      const std::optional<double> cost = cache_cost(llc, longest_pause);
      for (const CpuId cpu : llc.cpus) {
        if (cost && costs.contains(cpu)) {
          costs.at(cpu) += *cost;
        } else {
          costs.erase(cpu);
        }
      }
    }
  }
  const bool worked = 2 * costs.size() > bench_.tracker.topology().core_of.size();
  if (worked) {
    latest_.taken = bench_.machine.now();
    latest_.measured = against_the_mean(costs);
    forecast_.add(latest_.measured, latest_.taken);
    latest_.forecast = forecast_.next_round();
    latest_.lifetime = forecast_.lifetime();
  }
  plan_next_round(began, longest_pause);
  return worked;
}

DifferencesSensor::Costs DifferencesSensor::core_costs() {
  const Topology& topology = bench_.tracker.topology();
  const Instant now = bench_.machine.now();
  // The core sensor sets this record only once looks have passed their test on this CPU.
  if (bench_.best_seen.best(BestSeen::kOperationsPerCycle, now) == 0) {
    return {};
  }
  std::vector<Crew> crews;
  std::map<CpuId, int> our_threads;  // by core
  for (const auto& [cpu, core] : topology.core_of) {
    crews.push_back({cpu});
    ++our_threads[core];
  }
  std::vector<std::array<std::optional<CoreLook>, kLooksInRound>> looks(crews.size());
  // A vCPU that had no time has no reading, and the others still count.
  std::ignore =
      bench_.machine.run_promptly(crews, kRoundPatience, [&](Core& core, std::size_t index) {
        std::ranges::generate(looks[index], [&] { return core.look(Loop::kWide); });
      });
  Costs costs;
  for (std::size_t index = 0; index < crews.size(); ++index) {
    std::vector<double> cycles;
    std::size_t shared = 0;
    for (const std::optional<CoreLook>& look : looks[index]) {
      if (look) {
        cycles.push_back(look->ticks_per_cycle);
        shared += had_busy_sibling(*look, bench_) ? 1 : 0;
      }
    }
    if (const CpuId cpu = crews[index].main; !cycles.empty()) {
      const bool has_stranger = our_threads.at(topology.core_of.at(cpu)) == 1;
      const double cycle = SustainedClock::when_warm(median(cycles), bench_.warm_clock(cpu));
      costs[cpu] = kWeights[kClock] * std::log(cycle) +
                   (has_stranger ? kWeights[kSibling] * ratio(shared, cycles.size()) : 0);
    }
  }
  return costs;
}

std::optional<double> DifferencesSensor::cache_cost(const LlcDomain& domain,
                                                    Duration& longest_pause) {
  const LoneLines lines = supply_.draw(domain.id());
  WindowPlan plan = lines.plan();
  plan.crew = bench_.tracker.crew_in(domain, false);
  plan.wait = kRoundWait;
  plan.longest_spin = std::min(kRoundPause, bench_.settings.pauses.longest);
  plan.pause = {domain.cpus, plan.longest_spin};
  std::erase(plan.pause->others, plan.crew.main);
  const WindowResult result = bench_.machine.window(plan);
  if (result.paused > 0s) {
    self_test_.totals().count_pauses(just(result.paused));
    longest_pause = std::max(longest_pause, result.paused);
  }
  if (!result.undisturbed) {
    return std::nullopt;
  }
  const Sample sample = lines.count(result);
  const Counts total = sample.total();
  if (4 * total.zero_survivors < total.lines || sample.exposure < kRoundWait / 2) {
    return std::nullopt;
  }
  const double kept = std::clamp(total.survivors / total.zero_survivors, 0.01, 1.0);
  return kWeights[kCache] * loss_of_lines_in_use(-std::log(kept) / seconds(sample.exposure));
}

// A vCPU without a reading counts towards the mean with its last one. Otherwise the others would
// seem to change.
Handicaps DifferencesSensor::against_the_mean(const Costs& costs) {
  std::erase_if(last_costs_, [&](const auto& last) {
    return !bench_.tracker.topology().core_of.contains(last.first);
  });
  for (const auto& [cpu, cost] : costs) {
    last_costs_[cpu] = cost;
  }
  double mean = 0;
  for (const auto& [cpu, cost] : last_costs_) {
    mean += cost / static_cast<double>(last_costs_.size());
  }
  Handicaps handicaps;
  for (const auto& [cpu, cost] : costs) {
    handicaps[cpu] = cost - mean;
  }
  return handicaps;
}

void DifferencesSensor::plan_next_round(Instant began, Duration longest_pause) {
  const Duration cost = longest_pause + kLooksAndCheck;
  const Duration quickest = std::max(kQuickestRounds, scaled(cost, 1 / kBudget));
  const Duration needed = forecast_.is_new() ? 0s : latest_.lifetime.value_or(1h) / 4;
  latest_.interval = std::max(quickest, std::min(needed, kSlowestRounds));
  latest_.sensing_share = seconds(cost) / seconds(latest_.interval);
  next_round_ =
      began + random_.jitter(++rounds_ % kRoundsPerQuickOne == 0 ? quickest : latest_.interval);
}

void DifferencesSensor::release() {
  supply_.release();
  self_test_.repeat();
  last_step_.reset();
  latest_ = {};
}

void DifferencesSensor::configure(const ProbeSettings& /*before*/) {
  self_test_.configure();
  if (!bench_.settings.enabled) {
    release();
  }
}

void DifferencesSensor::report(Snapshot& snapshot) {
  snapshot.totals += self_test_.totals();
  if (is_on() && !latest_.measured.empty() && health().is_up(snapshot.taken)) {
    snapshot.differences = latest_;
  }
}

}  // namespace cachex
