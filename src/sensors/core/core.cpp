#include "sensors/core/core.h"

#include <fmt/format.h>

#include "base/quantile.h"
#include "topology/task_runner.h"

namespace cachex {
namespace {

using namespace std::chrono_literals;

constexpr int kLooksPerInterval = 12;
constexpr int kIdleLooksPerInterval = 3;
constexpr Duration kShortestGap = 20ms;
constexpr double kBusyFrom = 0.05;
constexpr std::size_t kLooksInTest = 16;
// A record must have been matched by a second look among this many, so that no fluke sets one.
constexpr std::size_t kLooksForRecord = 12;
// The timer's steps make the record of a steady clock this much higher than its mean.
constexpr double kLuckOfRecord = 1.01;
// Every x86 server core since 2013 has four integer units, and does at least this alone. So a
// sibling shows even if it has never been idle. Arm cores have three to six, and hardly any has
// a sibling.
constexpr double kLeastOperationsAlone = 3.5;
// A look that is slower than this share of the best had a busy sibling.
constexpr double kAloneFrom = 0.9;

double operations_alone(const Workbench& bench, const CoreLook& look) {
  const double best = bench.best_seen.best(BestSeen::kOperationsPerCycle, bench.machine.now());
  if (bench.advertised.is_x86) {
    return std::max(kLeastOperationsAlone, best);
  }
  return best > 0 ? best : look.operations_per_cycle;
}

}  // namespace

bool had_busy_sibling(const CoreLook& look, const Workbench& bench) {
  return look.operations_per_cycle < kAloneFrom * operations_alone(bench, look);
}

Result<> CoreSensor::test() {
  const std::vector<Crew> crews = bench_.tracker.crews(false);
  if (crews.empty()) {
    return fail(bench_.tracker.refusal().value_or(no_vcpu()));
  }
  const Crew crew = crews.at(random_.below(crews.size()));
  std::vector<double> operations;
  std::vector<CoreLook> looks;
  CACHEX_TRY(bench_.machine.run(just(crew), 200ms, [&](Core& core, std::size_t) {
    for (std::size_t i = 0; i < kLooksInTest; ++i) {
      if (const std::optional<CoreLook> narrow = core.look(Loop::kNarrow)) {
        operations.push_back(narrow->operations_per_cycle);
      }
      if (const std::optional<CoreLook> wide = core.look(Loop::kWide)) {
        looks.push_back(*wide);
      }
    }
  }));
  if (operations.empty() || looks.empty()) {
    return fail(Reason::kDisturbed, "the core's clock never held still for the length of a look");
  }
  // A busy sibling slows even the narrow loop a little.
  if (const double found = quantile(operations, 0.75); found < 0.8 || found > 1.1) {
    return fail(
        Reason::kUnsupported, fmt::format("a loop of one operation a cycle reads as {:.2f}", found),
        "This CPU is emulated or of an unknown design: please report it with the output of lscpu");
  }
  // These give the first reading. Later they would outweigh the looks that are spread over time.
  if (averages_.empty()) {
    looks_[crew.main] = std::move(looks);
  }
  return {};
}

void CoreSensor::choose_cpus() {
  const TopologyTracker& tracker = bench_.tracker;
  const auto gap = [&](int looks) {
    return std::max(kShortestGap, bench_.settings.interval / looks);
  };
  const std::map<CpuId, double> busy = tracker.busy_shares();
  std::map<CpuId, Duration> gaps;
  for (const auto& [cpu, core] : tracker.topology().core_of) {
    if (!busy.contains(cpu)) {
      gaps[cpu] = gap(kIdleLooksPerInterval);
    } else if (busy.at(cpu) >= kBusyFrom) {
      gaps[cpu] = gap(kLooksPerInterval);
    }
  }
  if (const std::vector<LlcDomain>& llcs = tracker.topology().domains;
      gaps.empty() && !llcs.empty()) {
    gaps[tracker.crew_in(llcs.front(), false).main] = gap(kIdleLooksPerInterval);
  }
  bench_.machine.watch_cores(gaps);
}

bool CoreSensor::sibling_is_ours(CpuId cpu) const {
  const Topology& topology = bench_.tracker.topology();
  const std::map<CpuId, CpuId>& told = bench_.advertised.core_of;
  return std::ranges::any_of(bench_.tracker.cpus().online, [&](CpuId other) {
    // Of a vCPU that cannot be measured, there is only what the guest is told.
    const auto& core_of = topology.core_of.contains(other) ? topology.core_of : told;
    return other != cpu && core_of.contains(cpu) && core_of.contains(other) &&
           core_of.at(cpu) == core_of.at(other) &&
           !(topology.stacked.contains(cpu) && topology.stacked.contains(other));
  });
}

void CoreSensor::note_records(std::span<const CoreLook> looks) {
  contenders_.insert(contenders_.end(), looks.begin(), looks.end());
  if (contenders_.size() < kLooksForRecord) {
    return;
  }
  std::vector<double> hertz;
  std::vector<double> operations;
  for (const CoreLook& look : std::exchange(contenders_, {})) {
    hertz.push_back(bench_.ticks_per_second / look.ticks_per_cycle);
    operations.push_back(look.operations_per_cycle);
  }
  const double second_best = 1 - 1.5 / static_cast<double>(hertz.size());
  const Instant now = bench_.machine.now();
  bench_.best_seen.note(BestSeen::kHertz, quantile(hertz, second_best), now);
  bench_.best_seen.note(BestSeen::kOperationsPerCycle, quantile(operations, second_best), now);
}

void CoreSensor::spin_if_slow(CpuId cpu, std::span<const CoreLook> looks) {
  const Instant now = bench_.machine.now();
  const double record = bench_.best_seen.best(BestSeen::kHertz, now);
  if (record == 0 || !bench_.sustained_clock.is_due(now)) {
    return;
  }
  const double best = bench_.ticks_per_second / record;
  const auto is_slow = [&](const CoreLook& look) {
    return SustainedClock::is_cold(look.ticks_per_cycle, best);
  };
  if (std::ranges::any_of(looks, is_slow) && bench_.may_be_cold(cpu)) {
    bench_.sustained_clock.measure(bench_.machine, cpu, best, bench_.up_for());
  }
}

void CoreSensor::add(CpuId cpu, std::span<const CoreLook> looks) {
  const Instant now = bench_.machine.now();
  const auto count = static_cast<double>(looks.size());
  const std::optional<double> warm = bench_.warm_clock(cpu);
  double hertz = 0;
  double width = 0;
  double shared = 0;
  for (const CoreLook& look : looks) {
    hertz +=
        bench_.ticks_per_second / SustainedClock::when_warm(look.ticks_per_cycle, warm) / count;
    width += look.operations_per_cycle / operations_alone(bench_, look) / count;
    shared += had_busy_sibling(look, bench_) ? 1 / count : 0;
  }
  const double record = bench_.best_seen.best(BestSeen::kHertz, now);
  const double best_hertz = record > 0 ? record / kLuckOfRecord : hertz;
  Averages& averages = averages_[cpu];
  averages.hertz.add(hertz, now, bench_.signal_half_life());
  averages.speed.add(width * hertz / best_hertz, now, bench_.signal_half_life());
  const bool is_ours = sibling_is_ours(cpu);
  shared = is_ours ? 0 : shared;
  averages.sibling_is_ours.add(is_ours ? 1 : 0, now, bench_.signal_half_life());
  averages.sibling_busy.add(shared, now, bench_.signal_half_life());
  bench_.slowdown.add(kSibling, cpu, shared, now);
  bench_.slowdown.add(kClock, cpu, best_hertz / hertz - 1, now);
}

bool CoreSensor::step() {
  next_sample_ = bench_.machine.now() + random_.jitter(bench_.settings.interval);
  bench_.tracker.refresh_if_older_than(2 * bench_.settings.interval);
  looks_ = bench_.machine.take_core_looks();
  if (!self_test_.passes([this] { return test(); })) {
    bench_.machine.watch_cores({});
    return self_test_.take_news();
  }
  for (const auto& [cpu, looks] : looks_) {
    note_records(looks);
  }
  for (const auto& [cpu, looks] : looks_) {
    spin_if_slow(cpu, looks);
    add(cpu, looks);
  }
  self_test_.note_sample(!looks_.empty());
  choose_cpus();
  return self_test_.take_news();
}

void CoreSensor::configure(const ProbeSettings& /*before*/) {
  self_test_.configure();
  next_sample_ = std::min(next_sample_, bench_.machine.now() + bench_.settings.interval);
  if (!bench_.settings.enabled) {
    bench_.machine.watch_cores({});
    bench_.machine.take_core_looks();
    averages_.clear();
  }
}

void CoreSensor::report(Snapshot& snapshot) {
  snapshot.totals += self_test_.totals();
  for (const auto& [cpu, averages] : averages_) {
    if (snapshot.topology.core_of.contains(cpu) &&
        averages.hertz.has_value_since(snapshot.taken - bench_.shown_for())) {
      snapshot.cores[cpu] = {averages.hertz.mean(), std::min(1.0, averages.speed.mean()),
                             std::min(1.0, averages.sibling_busy.mean()),
                             averages.sibling_is_ours.mean() > 0.5};
    }
  }
}

}  // namespace cachex
