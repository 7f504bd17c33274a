#include "sensors/assessment.h"

namespace cachex {
namespace {

using namespace std::chrono_literals;

// The kernel counts steal time in hundredths of a second, so shorter spans say little.
constexpr Duration kShortestStealSpan = 500ms;

}  // namespace

void Assessment::configure() {
  const ProbeSettings& settings = bench_.settings;
  const Duration shown_for = bench_.shown_for();
  bench_.ledger.configure(
      settings.smoothing,
      {shown_for, std::max(shown_for, 4 * settings.pauses.interval + settings.interval)});
  bench_.slowdown.configure(bench_.signal_half_life(), shown_for);
  if (!settings.enabled) {
    bench_.ledger.forget_readings();
    bench_.slowdown.forget_signals();
    bench_.cross_check.start_over();
  }
}

void Assessment::begin(Snapshot& snapshot) {
  snapshot.llcs = bench_.ledger.readings(snapshot.topology, snapshot.taken);
  for (LlcReading& llc : snapshot.llcs) {
    if (bench_.advertised.llc_bytes.contains(llc.domain.id())) {
      llc.advertised_bytes = bench_.advertised.llc_bytes.at(llc.domain.id());
    }
    if (llc.rates.all_causes) {
      snapshot.coverage += ratio(llc.domain.cpus.size(), snapshot.online_cpus);
    }
  }
}

void Assessment::conclude(Snapshot& snapshot) {
  // A person wants the ranks of this run. A policy wants ranks that do not flap.
  if (bench_.manner == Manner::kUnobtrusive) {
    ranks_.apply(snapshot);
  }
  bench_.slowdown.assess(snapshot,
                         weights_for(bench_.advertised.is_x86, bench_.advertised.cpu_model),
                         bench_.tracker.busy_time());
  keep_best_seen(snapshot);
  add_steal_time(snapshot);
}

void Assessment::keep_best_seen(const Snapshot& snapshot) {
  BestSeen& best = bench_.best_seen;
  best.note_host(snapshot.cpu_model, snapshot.geometry.value_or(Geometry{}).palette_epoch);
  const bool is_first = next_save_ == Instant{};
  if (!is_first && (snapshot.taken < next_save_ || !best.take_news())) {
    return;
  }
  next_save_ = snapshot.taken + 1s;
  for (const std::string& text : bench_.machine.recall()) {
    best.merge(text);
  }
  if (!is_first) {
    bench_.machine.remember(best.text());
  }
}

void Assessment::add_steal_time(Snapshot& snapshot) {
  const Instant now = snapshot.taken;
  if (!steal_then_ || now - steal_then_->first >= kShortestStealSpan) {
    const std::optional<Duration> steal = bench_.machine.steal_time();
    if (steal && steal_then_) {
      const double stolen = std::max(0.0, seconds(*steal - steal_then_->second));
      const auto cpus = static_cast<double>(std::max<std::size_t>(1, snapshot.online_cpus));
      steal_share_.add(stolen / seconds(now - steal_then_->first) / cpus, now,
                       bench_.signal_half_life());
    }
    steal_then_ = steal ? std::optional(std::pair(now, *steal)) : std::nullopt;
  }
  if (steal_then_) {
    snapshot.steal_seconds = seconds(steal_then_->second);
  }
  if (steal_share_.has_value_since(now - bench_.shown_for())) {
    snapshot.steal_share = steal_share_.mean();
  }
}

}  // namespace cachex
