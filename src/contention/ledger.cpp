#include "contention/ledger.h"

#include "contention/rank.h"

namespace cachex {
namespace {

constexpr int kColorSmoothing = 4;
// A color's rate stays fresh this many times as long, since a window may hold only some of the
// colors.
constexpr int kColorPatience = 4;
constexpr std::uint64_t kReadingsToRankColors = 16;
constexpr std::uint64_t kReadingsToRankDomains = 3;

void assign_ranks(std::span<Rates* const> all, std::uint64_t readings) {
  const auto assign = [&](auto rate_of, auto rank_of) {
    std::vector<std::optional<Rate>> rates;
    std::ranges::transform(all, std::back_inserter(rates), rate_of);
    for (std::size_t i = 0; const std::optional<int> ranked : rank(rates, readings)) {
      all[i++]->*rank_of = ranked;
    }
  };
  assign(&Rates::all_causes, &Rates::all_causes_rank);
  assign(&Rates::neighbors, &Rates::neighbor_rank);
}

void credit(Integral& integral, const std::optional<Rate>& rate, double elapsed) {
  if (rate) {
    integral.evictions += rate->per_second * elapsed;
    integral.seconds += elapsed;
  }
}

}  // namespace

void Ledger::advance(Instant now, const Topology& topology,
                     const std::map<CpuId, Duration>& busy_time) {
  // Only a rate that is still fresh is credited, so a suspended VM adds nothing for its absence.
  const double elapsed = seconds(now - std::exchange(advanced_, now));
  for (const LlcDomain& domain : topology.domains) {
    Account& account = accounts_[domain.id()];
    for (auto& [by, track] : account.tracks) {
      const Rates current = rates(track.whole, now);
      if (!current.all_causes || !current.neighbors) {
        track.grader = {};
      }
      if (by == method(domain.id(), now)) {
        credit(account.totals.all_causes, current.all_causes, elapsed);
        credit(account.totals.neighbors, current.neighbors, elapsed);
        if (const auto tier = track.grader.tier()) {
          account.totals.tier_seconds.at(*tier) += elapsed;
        }
      }
    }
    for (const CpuId cpu : domain.cpus) {
      if (busy_time.contains(cpu) && busy_time_.contains(cpu)) {
        account.totals.busy_seconds +=
            std::max(0.0, seconds(busy_time.at(cpu) - busy_time_.at(cpu)));
      }
    }
  }
  busy_time_ = busy_time;
}

void Ledger::add(const Sample& sample, Instant now) {
  Account& account = accounts_[sample.llc];
  Track& track = account.tracks[sample.method];
  track.by_color.resize(sample.method == RateMethod::kEvictionSets ? sample.by_color.size() : 0);
  const auto feed = [&](RateEstimator Estimators::* kind, Duration fresh_for) {
    RateEstimator& whole = track.whole.*kind;
    // A rate that rested on one or two windows would never be sure enough for a tier or a rank.
    const Duration gap = now - whole.last_window();
    const Duration half_life =
        std::max(smoothing_.half_life, gap <= fresh_for ? 2 * gap : fresh_for / 2);
    whole.add(sample.by_color, sample.exposure, now, half_life);
    (track.long_run.*kind).add(sample.by_color, sample.exposure, now, kColorSmoothing * half_life);
    for (Color color = 0; color < track.by_color.size(); ++color) {
      (track.by_color[color].*kind)
          .add(just(sample.by_color[color]), sample.exposure, now, kColorSmoothing * half_life);
    }
  };
  if (sample.ordinary) {
    feed(&Estimators::all_causes, freshness_.all_causes);
  }
  if (sample.isolated) {
    feed(&Estimators::neighbors, freshness_.neighbors);
  }
  if (const auto rate = track.whole.neighbors.rate_since(now); rate && sample.isolated) {
    if (!smoothing_.steady_tiers) {
      track.grader = {};
    }
    track.grader.add(*rate, smoothing_.tier_bounds);
  }
  if (sample.ordinary) {
    track.window = sample.exposure;
  }
  if (sample.ordinary && sample.method == method(sample.llc, now)) {
    const Counts total = sample.total();
    account.totals.probed_lines += total.lines;
    account.totals.evicted_lines += std::max(0.0, total.lines - total.survivors);
  }
}

void Ledger::add(CpuId llc, const SizeEstimator::Chase& chase) {
  Account& account = accounts_[llc];
  account.sizes.add(chase,
                    rates(account.tracks[RateMethod::kEvictionSets].whole, chase.taken).all_causes);
}

void Ledger::forget_readings() {
  for (auto& [llc, account] : accounts_) {
    const LlcTotals totals = account.totals;
    account = {};
    account.totals = totals;
  }
}

void Ledger::forget_readings_of_sets() {
  for (auto& [llc, account] : accounts_) {
    account.tracks.erase(RateMethod::kEvictionSets);
    account.sizes = {};
  }
}

void Ledger::forget_colors_and_sizes() {
  for (auto& [llc, account] : accounts_) {
    account.tracks[RateMethod::kEvictionSets].by_color.clear();
    account.sizes = {};
  }
}

Rates Ledger::rates(const Estimators& estimators, Instant now, int patience) const {
  Rates rates;
  rates.all_causes = estimators.all_causes.rate_since(now - patience * freshness_.all_causes);
  rates.neighbors = estimators.neighbors.rate_since(now - patience * freshness_.neighbors);
  return rates;
}

std::optional<RateMethod> Ledger::method(CpuId llc, Instant now) const {
  if (const auto account = accounts_.find(llc); account != accounts_.end()) {
    for (const auto& [by, track] : account->second.tracks) {
      if (rates(track.whole, now).all_causes) {
        return by;
      }
    }
  }
  return std::nullopt;
}

// A large part of our own shows at once, and a small one in the long run.
void Ledger::share_out(const Track& track, Instant now, LlcReading& reading) const {
  for (const Rates& found : {rates(track.whole, now), rates(track.long_run, now, kColorPatience)}) {
    if (!found.all_causes || !found.neighbors) {
      continue;
    }
    const Rate& neighbors = *found.neighbors;
    const double all = found.all_causes->per_second;
    const double least = std::max(0.0, neighbors.per_second - neighbors.uncertainty);
    if (significantly_hotter(*found.all_causes, neighbors)) {
      reading.neighbors_share = neighbors.per_second / all;
      reading.least_neighbors_share = least / all;
      return;
    }
    // Neighbors get all of it only if they are seen to evict, or if there is next to nothing to
    // share.
    if (all < smoothing_.tier_bounds.front() || neighbors.is_lower_bound) {
      reading.neighbors_share = reading.least_neighbors_share = 1;
    } else if (least > 0) {
      reading.neighbors_share = 1;
      reading.least_neighbors_share = std::min(1.0, least / all);
    }
  }
}

LlcReading Ledger::reading(const LlcDomain& domain, Instant now) const {
  LlcReading reading;
  reading.domain = domain;
  const auto found = accounts_.find(domain.id());
  if (found == accounts_.end()) {
    return reading;
  }
  const Account& account = found->second;
  reading.totals = account.totals;
  reading.method = method(domain.id(), now);
  if (!reading.method) {
    return reading;
  }
  const Track& track = account.tracks.at(*reading.method);
  Rates whole = rates(track.whole, now);
  share_out(track, now, reading);
  const TierBounds& bounds = smoothing_.tier_bounds;
  if (whole.neighbors && says_nothing(*whole.neighbors, bounds)) {
    whole.neighbors.reset();
  }
  reading.rates = whole;
  reading.window = track.window;
  reading.tier = whole.neighbors ? track.grader.tier() : std::nullopt;
  reading.effective_size = account.sizes.size(now, *whole.all_causes);
  std::vector<Rates*> colors;
  reading.by_color.reserve(track.by_color.size());
  for (const Estimators& estimators : track.by_color) {
    Rates& color = reading.by_color.emplace_back(rates(estimators, now, kColorPatience));
    if (!whole.neighbors) {
      color.neighbors.reset();
    }
    colors.push_back(&color);
    reading.color_tiers.push_back(color.neighbors &&
                                          is_sure_enough_to_grade(*color.neighbors, bounds)
                                      ? std::optional(grade(color.neighbors->per_second, bounds))
                                      : std::nullopt);
  }
  assign_ranks(colors, kReadingsToRankColors);
  return reading;
}

std::vector<LlcReading> Ledger::readings(const Topology& topology, Instant now) const {
  std::vector<LlcReading> readings;
  std::array<std::vector<Rates*>, kRateMethodNames.size()> by_method;
  readings.reserve(topology.domains.size());
  for (const LlcDomain& domain : topology.domains) {
    if (LlcReading& added = readings.emplace_back(reading(domain, now)); added.method) {
      by_method.at(static_cast<std::size_t>(*added.method)).push_back(&added.rates);
    }
  }
  // Rates by two methods do not compare, so only those by the more common one are ranked.
  assign_ranks(by_method.at(by_method[1].size() > by_method[0].size() ? 1 : 0),
               kReadingsToRankDomains);
  return readings;
}

}  // namespace cachex
