#include "sensors/memory/memory.h"

#include <fmt/format.h>

#include "base/quantile.h"

namespace cachex {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kRounds = 3;
// One sample can be quick by luck, so a record is the median of several in a row.
constexpr std::size_t kSamplesForRecord = 5;
// On a quiet host, the usual sample is slower than the record by about this.
constexpr double kLuckOfLatencyRecord = 1.03;
constexpr Duration kLongestWarmUp = 3ms;

// Part of a miss is spent in the core, so it takes longer on one that is still slow after a sleep.
bool warms_up(Core& core, std::optional<double> warm_clock) {
  for (const Instant end = core.now() + kLongestWarmUp; warm_clock && core.now() < end;) {
    const std::optional<CoreLook> look = core.look(Loop::kWide);
    if (look && !SustainedClock::is_cold(look->ticks_per_cycle, warm_clock)) {
      return true;
    }
  }
  return !warm_clock;
}

}  // namespace

// Memory is at least three times as slow as the L2 on any CPU, timer and all.
bool MemorySensor::Timing::is_sound() const { return cached > 0 && flushed > 3 * cached; }

// Takes the median of short chains, so that an interrupt does not count.
MemorySensor::Timing MemorySensor::time_misses(Core& core, std::span<Page> pages,
                                               Random& random) const {
  const std::size_t chains = kPages / chain_length();
  std::array<Line, kPages> lines{};
  std::vector<Ticks> flushed(kRounds * chains);
  std::vector<Ticks> cached(flushed.size());
  for (std::size_t round = 0; round < kRounds; ++round) {
    random.shuffle(pages);
    for (std::size_t i = 0; i < kPages; ++i) {
      const Slots slot = Comb(1).slots(random.below(kLinesPerPage));
      lines.at(i) = line_of(pages[i], slot[0]);
      core.flush(pages.subspan(i, 1), slot);
    }
    core.time(lines, std::span(flushed).subspan(round * chains, chains));
    core.time(lines, std::span(cached).subspan(round * chains, chains));
  }
  return {static_cast<double>(median(flushed)), static_cast<double>(median(cached))};
}

Result<std::vector<MemorySensor::Timing>> MemorySensor::time_domains() {
  const auto crews = pages_.provide(bench_.tracker);
  CACHEX_TRY(crews);
  std::vector<std::pair<std::span<Page>, Random>> inputs;
  for (const LlcDomain& llc : bench_.tracker.topology().domains) {
    inputs.emplace_back(pages_.of(llc.id()), random_.fork());
  }
  std::vector<std::optional<double>> warm_clocks;
  std::ranges::transform(*crews, std::back_inserter(warm_clocks),
                         [&](const Crew& crew) { return bench_.warm_clock(crew.main); });
  std::vector<Timing> timings(inputs.size());
  const Result<> ran = bench_.machine.run(*crews, 20ms, [&](Core& core, std::size_t index) {
    const bool is_warm = warms_up(core, warm_clocks[index]);
    timings[index] = time_misses(core, inputs[index].first, inputs[index].second);
    timings[index].was_cold = !is_warm;
  });
  if (std::ranges::none_of(timings, &Timing::is_sound)) {
    CACHEX_TRY(ran);
  }
  return timings;
}

Result<> MemorySensor::test() {
  const auto timings = time_domains();
  CACHEX_TRY(timings);
  if (std::ranges::none_of(*timings, &Timing::is_sound)) {
    return fail(
        Reason::kTimer,
        fmt::format("flushed lines take {:.0f} ticks and cached ones {:.0f}, too much alike",
                    timings->front().flushed, timings->front().cached),
        "Use a VM with hardware virtualization and a native time stamp counter");
  }
  return {};
}

bool MemorySensor::take_sample() {
  const auto timings = time_domains().value_or(std::vector<Timing>{});
  const Instant now = bench_.machine.now();
  for (std::size_t index = 0; index < timings.size(); ++index) {
    if (!timings[index].is_sound()) {
      continue;
    }
    const CpuId llc = bench_.tracker.topology().domains[index].id();
    // The cached chain stands for the timer's own cost.
    const double latency = (timings[index].flushed - timings[index].cached) /
                           static_cast<double>(chain_length()) / bench_.ticks_per_second;
    Domain& domain = domains_[llc];
    domain.latency.add(latency, now, bench_.signal_half_life());
    if (timings[index].was_cold) {
      continue;
    }
    domain.latest.push_front(latency);
    domain.latest.resize(std::min(domain.latest.size(), kSamplesForRecord));
    const double usual = median(std::vector(domain.latest.begin(), domain.latest.end()));
    if (domain.latest.size() == kSamplesForRecord) {
      bench_.best_seen.note(BestSeen::kMissesPerSecond, 1 / usual, now);
    }
    const double best = std::max(1 / usual, bench_.best_seen.best(BestSeen::kMissesPerSecond, now));
    bench_.slowdown.add(kMemory, llc, latency * best / kLuckOfLatencyRecord - 1, now);
  }
  return std::ranges::any_of(timings, &Timing::is_sound);
}

bool MemorySensor::step() {
  next_sample_ = bench_.machine.now() + random_.jitter(bench_.settings.interval);
  if (self_test_.passes([this] { return test(); })) {
    self_test_.note_sample(take_sample());
  }
  return self_test_.take_news();
}

void MemorySensor::configure(const ProbeSettings& /*before*/) {
  self_test_.configure();
  next_sample_ = std::min(next_sample_, bench_.machine.now() + bench_.settings.interval);
  if (!bench_.settings.enabled) {
    pages_.release();
    domains_.clear();
  }
}

void MemorySensor::report(Snapshot& snapshot) {
  snapshot.totals += self_test_.totals();
  for (LlcReading& llc : snapshot.llcs) {
    const auto domain = domains_.find(llc.domain.id());
    if (domain != domains_.end() &&
        domain->second.latency.has_value_since(snapshot.taken - bench_.shown_for())) {
      llc.memory_latency = scaled(1s, domain->second.latency.mean());
    }
  }
}

}  // namespace cachex
