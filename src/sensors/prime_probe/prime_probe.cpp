#include "sensors/prime_probe/prime_probe.h"

#include "sensors/failure_log.h"
#include "sensors/prime_probe/capacity.h"

namespace cachex {
namespace {

using namespace std::chrono_literals;

constexpr Duration kShortestInterval = 100ms;
constexpr Duration kUsualBuild = 2500ms;
// After a rest there is time for two more tries before the rates expire, and two rests are as long
// as the usual time between pauses.
constexpr double kIntervalsOfRest = 2.8;
// Colors get their first ranks by then.
constexpr int kCyclesBeforeRest = 20;

Error no_samples(const Cycle& cycle, const Topology& topology) {
  if (topology.domains.empty()) {
    return no_vcpu();
  }
  if (cycle.lacks_helper) {
    return no_helper();
  }
  const auto dropped = [&](Drop drop) { return std::ranges::count(cycle.drops, drop) > 0; };
  if (dropped(Drop::kBrokenSets) || dropped(Drop::kNotPrimed)) {
    return {Reason::kEvictionSets,
            "the eviction sets do not hold their lines, as after a live migration",
            "They will be rebuilt"};
  }
  return {Reason::kDisturbed, "every window was disturbed",
          "Look for a CPU quota on cachex or for steal time, and grant it CAP_SYS_NICE"};
}

}  // namespace

PrimeProbe::PrimeProbe(Workbench& bench, Random random, ChaseSchedule::Pace chase_pace)
    : bench_(bench),
      random_(random),
      monitor_(bench.machine, bench.tracker, random_.fork()),
      supply_(bench, monitor_, totals_, random_.fork()),
      chases_(chase_pace) {}

SensorHealth PrimeProbe::health() const {
  return {last_success_, last_success_.value_or(Instant{}) + bench_.up_for(), failure_};
}

Instant PrimeProbe::next_cycle() const {
  return supply_.sets() ? std::max(next_cycle_, std::min(rest_until_, bench_.steady_until))
                        : Instant::max();
}

Instant PrimeProbe::next_chase_step() const { return chase_ ? chase_->due() : next_chase_look_; }

// A build would disturb a chase, so it gets no step until a chase that has begun is over.
Instant PrimeProbe::due() const {
  if (!is_on()) {
    return Instant::max();
  }
  return std::min({next_cycle(), next_chase_step(), chase_ ? Instant::max() : supply_.due()});
}

bool PrimeProbe::step() {
  const Instant now = bench_.machine.now();
  bool has_news = false;
  if (now >= next_cycle()) {
    run_cycle();
    // A sensor that lets this one rest has news of its own within an interval.
    has_news = std::min(rest_until_, bench_.steady_until) <= now;
  } else if (now >= next_chase_step()) {
    chase();
  } else {
    has_news = build();
  }
  offer_colors();
  return has_news;
}

void PrimeProbe::configure(const ProbeSettings& before) {
  const ProbeSettings& settings = bench_.settings;
  rest_until_ = {};
  next_cycle_ = std::min(next_cycle_, bench_.machine.now() + kShortestInterval);
  if (!settings.enabled) {
    chase_.reset();
    chases_.restart();
    failure_.reset();
    last_success_.reset();
  }
  supply_.configure(before);
  offer_colors();
}

void PrimeProbe::run_cycle() {
  const ProbeSettings& settings = bench_.settings;
  TopologyTracker& tracker = bench_.tracker;
  next_cycle_ =
      bench_.machine.now() + std::max(kShortestInterval, random_.jitter(settings.interval));
  tracker.refresh();
  std::set<CpuId> on_lone_lines;
  for (const LlcDomain& llc : tracker.topology().domains) {
    if (bench_.ledger.method(llc.id(), bench_.machine.now()) == RateMethod::kLoneLines) {
      on_lone_lines.insert(llc.id());
    }
  }
  Cycle cycle = monitor_.run_cycle(settings.pauses, on_lone_lines);
  const Instant now = next_chase_look_ = bench_.machine.now();
  ++totals_.cycles;
  bench_.record(cycle, totals_);
  const bool has_every_domain = std::ranges::count_if(cycle.samples, &Sample::ordinary) >=
                                std::ssize(tracker.topology().domains);
  full_cycles_ = std::min(full_cycles_ + 1, kCyclesBeforeRest);
  const Duration rest =
      std::min(scaled(settings.interval, kIntervalsOfRest), settings.pauses.interval);
  const bool may_rest = bench_.manner == Manner::kUnobtrusive && has_every_domain &&
                        full_cycles_ == kCyclesBeforeRest;
  rest_until_ = may_rest ? now + random_.jitter(rest) : Instant{};
  if (std::ranges::any_of(cycle.samples, &Sample::ordinary)) {
    last_success_ = now;
    if (std::exchange(failure_, std::nullopt)) {
      spdlog::info("Readings are back");
    }
  } else if (!failure_ && now - last_success_.value_or(supply_.last_build()) > bench_.up_for()) {
    failure_ = no_samples(cycle, tracker.topology());
    log_failure(totals_, *failure_, std::nullopt);
  }
  samples_ = std::move(cycle.samples);
}

bool PrimeProbe::build() {
  const bool was_building = supply_.is_building();
  const SetSupply::News news = supply_.step(last_success_);
  if (news.has_new_colors) {
    bench_.ledger.forget_colors_and_sizes();
  }
  // Rates by two methods must not be averaged, or ranked against each other.
  if (news.has_new_method) {
    bench_.ledger.forget_readings_of_sets();
  }
  if (news.has_new_colors || news.has_new_method) {
    chases_.restart();
    bench_.cross_check.start_over();
    full_cycles_ = 0;
  }
  if (was_building && !supply_.is_building()) {
    next_chase_look_ = bench_.machine.now();
  }
  failure_ = news.failure ? news.failure : failure_;
  return news.failure.has_value();
}

// Takes the next step of the current chase, or begins one if a domain is due. The sensor looks for
// such a domain after each cycle, each build and each chase that worked.
void PrimeProbe::chase() {
  const Instant now = bench_.machine.now();
  if (chase_) {
    if (const std::optional<Result<>> outcome = chase_->step()) {
      chase_.reset();
      next_chase_look_ = *outcome ? bench_.machine.now() : Instant::max();
      if (!*outcome) {
        spdlog::debug("No effective size: {}", outcome->error().message());
      }
    }
    return;
  }
  next_chase_look_ = Instant::max();
  // On a hot host a build can outlast a person's patience, and then sizes do not wait for its end.
  const bool build_comes_first =
      supply_.is_building()
          ? bench_.manner != Manner::kBrisk || now <= supply_.last_build() + kUsualBuild
          : supply_.due() <= now;
  if (!supply_.sets() || build_comes_first || failure_ || !last_success_) {
    return;
  }
  if (const auto domain = chases_.due(bench_.tracker.topology(), now);
      domain && !bench_.machine.memory().under_pressure) {
    chase_.emplace(bench_.machine, bench_.tracker,
                   [this, domain](TaskRunner& runner) { return measure_size(runner, *domain); });
  }
}

Result<> PrimeProbe::measure_size(TaskRunner& runner, const LlcDomain& domain) {
  const Instant start = bench_.machine.now();
  const auto bytes =
      measure_effective_bytes(runner, bench_.tracker.crew_in(domain, false).main,
                              supply_.sets()->model.calibration, bench_.settings.memory_limit);
  const Instant expires = chases_.note(domain.id(), start, bench_.machine.now() - start,
                                       bytes.has_value(), bench_.tracker.topology());
  CACHEX_TRY(bytes);
  bench_.ledger.add(domain.id(), {*bytes, start, expires});
  return {};
}

// Filters that no longer give readings cannot be trusted with colors either.
void PrimeProbe::offer_colors() {
  const std::shared_ptr<EvictionSets>& sets = supply_.sets();
  bench_.colors = sets && !failure_ && !monitor_.needs_rebuild()
                      ? std::shared_ptr<const ColorModel>(sets, &sets->model)
                      : nullptr;
}

void PrimeProbe::report(Snapshot& snapshot) {
  snapshot.totals += totals_;
  snapshot.samples = std::exchange(samples_, {});
  const std::shared_ptr<EvictionSets>& sets = supply_.sets();
  if (sets) {
    snapshot.geometry = {sets->by_color.size(),    sets->ways,
                         sets->model.naming.epoch, sets->verified_sets(),
                         sets->needs_helper,       sets->model.calibration.comb.width()};
  }
  snapshot.pinned_share = supply_.pinned_share();
  for (LlcReading& llc : snapshot.llcs) {
    llc.lacks_helper =
        sets && sets->needs_helper && snapshot.topology.cores_of(llc.domain).size() < 2;
  }
}

}  // namespace cachex
