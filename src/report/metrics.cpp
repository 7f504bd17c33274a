#include "report/metrics.h"

#include <prometheus/text_serializer.h>

#include <limits>

#include "report/version.h"

namespace cachex {
namespace {

using Labels = MetricSet::Labels;

Labels with(Labels labels, std::string name, std::string value) {
  labels.push_back({std::move(name), std::move(value)});
  return labels;
}

template <typename T, typename Field>
std::optional<double> field(const std::optional<T>& from, Field T::* member) {
  return from ? std::optional<double>((*from).*member) : std::nullopt;
}

void add_rates(MetricSet& metrics, const Labels& labels, const LlcReading& llc) {
  const Rates& rates = llc.rates;
  metrics.add("cachex_llc_eviction_rate",
              "How often a cached line is lost, per second, to any cause. Smoothed.", labels,
              field(rates.all_causes, &Rate::per_second));
  metrics.add("cachex_llc_eviction_rate_uncertainty",
              "Half the width of the 95 % interval of cachex_llc_eviction_rate.", labels,
              field(rates.all_causes, &Rate::uncertainty));
  metrics.add("cachex_llc_neighbor_eviction_rate",
              "How often a cached line is lost, per second, while this VM runs nothing there. "
              "Absent if that could not be arranged.",
              labels, field(rates.neighbors, &Rate::per_second));
  metrics.add("cachex_llc_neighbor_eviction_rate_uncertainty",
              "Half the width of the 95 % interval of cachex_llc_neighbor_eviction_rate.", labels,
              field(rates.neighbors, &Rate::uncertainty));
  metrics.add("cachex_llc_saturated",
              "1 if windows lose nearly every line, so that the rates are lower bounds.", labels,
              field(rates.all_causes, &Rate::is_lower_bound));
  metrics.add("cachex_llc_tier", "The neighbor rate as a grade: 0 quiet, 1 mild, 2 busy, 3 hot.",
              labels, llc.tier);
  metrics.add(
      "cachex_llc_rank",
      "Order of the domains by neighbor rate, from 0. Equal unless they differ significantly.",
      labels, rates.neighbor_rank);
  metrics.add("cachex_probe_window_seconds", "How long the last ordinary window exposed its lines.",
              labels, llc.window ? std::optional(seconds(*llc.window)) : std::nullopt);
}

void add_signals(MetricSet& metrics, const Labels& labels, const LlcReading& llc) {
  metrics.add("cachex_llc_retention_seconds",
              "The age by which half of the lines that were in use are gone, to any cause. "
              "0.064 means at least that.",
              labels, llc.retention ? std::optional(seconds(llc.retention->age)) : std::nullopt);
  metrics.add("cachex_memory_latency_seconds", "How long one miss takes.", labels,
              llc.memory_latency ? std::optional(seconds(*llc.memory_latency)) : std::nullopt);
  if (llc.method) {
    metrics.add("cachex_llc_method_info", "What gave the domain its eviction rates.",
                with(labels, "method", std::string(name(*llc.method))), 1);
  }
}

void add_slowdown(MetricSet& metrics, const Snapshot& snapshot) {
  for (const Cause cause : kCauses) {
    const Labels labels = {{"cause", std::string(kCauseNames.at(cause))}};
    metrics.add(
        "cachex_slowdown_ratio",
        "Estimated extra CPU time of ordinary programs against a quiet host. The causes add up.",
        labels, snapshot.slowdown.value_or(Slowdown{}).by_cause.at(cause));
    if (!snapshot.has_weights) {
      metrics.add("cachex_slowdown_signal",
                  "What the slowdown is made of, on a CPU that has no weights. 0 on a quiet host.",
                  labels, snapshot.signals.at(cause));
    }
    if (!snapshot.has_weights && snapshot.knows_busy_time) {
      metrics.add("cachex_slowdown_signal_seconds_total",
                  "cachex_slowdown_signal, unsmoothed, summed over this VM's busy time.", labels,
                  snapshot.signal_seconds.at(cause));
    }
    if (snapshot.has_weights && snapshot.knows_busy_time) {
      metrics.add("cachex_lost_cpu_seconds_total",
                  "Estimated part of this VM's busy time that a quiet host would have saved.",
                  labels, snapshot.lost_seconds.at(cause));
    }
  }
  if (snapshot.knows_busy_time) {
    metrics.add("cachex_busy_seconds_total", "CPU time that this VM used on the measured vCPUs.",
                {}, snapshot.busy_seconds);
  }
  metrics.add("cachex_slowdown_ratio_uncertainty",
              "Half the width of the 95 % interval of the sum of cachex_slowdown_ratio.", {},
              field(snapshot.slowdown, &Slowdown::uncertainty));
  metrics.add("cachex_own_slowdown_ratio",
              "Estimated extra CPU time that this VM's own evictions add to cachex_slowdown_ratio.",
              {},
              snapshot.slowdown && snapshot.slowdown->by_cause[kCache]
                  ? std::optional(snapshot.slowdown->own_work)
                  : std::nullopt);
  metrics.add("cachex_steal_seconds_total", "Time for which the host has kept vCPUs waiting.", {},
              snapshot.steal_seconds);
  for (const auto& [cpu, core] : snapshot.cores) {
    const Labels labels = {{"cpu", std::to_string(number(cpu))}};
    metrics.add(
        "cachex_cpu_speed_ratio",
        "The speed of the vCPU's core over the best seen, by its clock and its sibling thread.",
        labels, core.speed_ratio);
    metrics.add(
        "cachex_cpu_sibling_busy_ratio",
        "The share of the time for which a stranger works on the other thread of the vCPU's core.",
        labels, core.sibling_busy);
  }
}

void add_colors(MetricSet& metrics, const Labels& labels, const LlcReading& llc) {
  for (Color color = 0; const Rates& rates : llc.by_color) {
    const Labels of_color = with(labels, "color", std::to_string(color++));
    metrics.add("cachex_color_eviction_rate", "cachex_llc_eviction_rate for one page color.",
                of_color, field(rates.all_causes, &Rate::per_second));
    metrics.add("cachex_color_neighbor_eviction_rate",
                "cachex_llc_neighbor_eviction_rate for one page color.", of_color,
                field(rates.neighbors, &Rate::per_second));
  }
}

void add_totals(MetricSet& metrics, const Labels& labels, const LlcTotals& totals) {
  metrics.add("cachex_llc_probed_lines_total", "Lines probed at the end of ordinary windows.",
              labels, totals.probed_lines);
  metrics.add("cachex_llc_evicted_lines_total",
              "Probed lines that were gone, including those that the probe itself evicted.", labels,
              totals.evicted_lines);
  metrics.add("cachex_llc_line_evictions_total",
              "cachex_llc_eviction_rate integrated over cachex_llc_measured_seconds_total.", labels,
              totals.all_causes.evictions);
  metrics.add("cachex_llc_measured_seconds_total",
              "Time for which the domain had an eviction rate.", labels, totals.all_causes.seconds);
  metrics.add("cachex_llc_neighbor_line_evictions_total",
              "cachex_llc_neighbor_eviction_rate integrated over "
              "cachex_llc_neighbor_measured_seconds_total.",
              labels, totals.neighbors.evictions);
  metrics.add("cachex_llc_neighbor_measured_seconds_total",
              "Time for which the domain had a neighbor rate.", labels, totals.neighbors.seconds);
  for (int tier = 0; const double spent : totals.tier_seconds) {
    metrics.add("cachex_llc_tier_seconds_total", "Time that the domain spent in each tier.",
                with(labels, "tier", std::to_string(tier++)), spent);
  }
}

void add_layout(MetricSet& metrics, const Labels& labels, const LlcReading& llc,
                const Snapshot& snapshot) {
  metrics.add("cachex_llc_ways", "Lines that one LLC set holds for this VM, as measured.", labels,
              llc.method == RateMethod::kEvictionSets ? field(snapshot.geometry, &Geometry::ways)
                                                      : std::nullopt);
  metrics.add("cachex_llc_advertised_bytes", "The LLC size that the guest is told.", labels,
              llc.advertised_bytes);
  const std::optional<EffectiveSize>& size = llc.effective_size;
  metrics.add("cachex_llc_effective_bytes",
              "The working set at which half of a pointer chase's loads miss every cache, by any "
              "cause. The median of recent chases.",
              labels, field(size, &EffectiveSize::bytes));
  metrics.add("cachex_llc_effective_low_bytes",
              "The low end of the 95 % interval of cachex_llc_effective_bytes.", labels,
              field(size, &EffectiveSize::low_bytes));
  metrics.add("cachex_llc_effective_high_bytes",
              "The high end of the 95 % interval of cachex_llc_effective_bytes.", labels,
              field(size, &EffectiveSize::high_bytes));
  metrics.add("cachex_llc_effective_age_seconds",
              "The mean age of the chases behind cachex_llc_effective_bytes.", labels,
              size ? std::optional(seconds(size->age)) : std::nullopt);
  for (const CpuId cpu : llc.domain.cpus) {
    const std::string core = std::to_string(number(snapshot.topology.core_of.at(cpu)));
    metrics.add("cachex_cpu_info",
                "Each vCPU's measured LLC domain and core, both named by their lowest vCPU.",
                with(with(labels, "cpu", std::to_string(number(cpu))), "core", core), 1);
  }
}

void add_by_reason(MetricSet& metrics, const std::string& name, const std::string& help,
                   std::span<const std::string_view> reasons,
                   std::span<const std::uint64_t> counts) {
  for (std::size_t i = 0; i < reasons.size(); ++i) {
    if (reasons[i] != cachex::name(Reason::kStopped)) {
      metrics.add(name, help, {{"reason", std::string(reasons[i])}}, counts[i]);
    }
  }
}

prometheus::ClientMetric::Histogram pause_histogram(const ProbeTotals& totals) {
  prometheus::ClientMetric::Histogram histogram;
  histogram.sample_sum = totals.pause_seconds;
  for (std::size_t i = 0; i < totals.pauses.size(); ++i) {
    histogram.sample_count += totals.pauses.at(i);
    histogram.bucket.push_back(
        {histogram.sample_count, i < kPauseBucketSeconds.size()
                                     ? kPauseBucketSeconds.at(i)
                                     : std::numeric_limits<double>::infinity()});
  }
  return histogram;
}

void add_health(MetricSet& metrics, const Snapshot& snapshot, const MetricOptions& options) {
  const ProbeTotals& totals = snapshot.totals;
  metrics.add("cachex_probe_up", "1 if some LLC domain has a fresh reading.", {}, snapshot.up());
  for (const auto& [sensor, health] : snapshot.sensors) {
    metrics.add("cachex_sensor_up", "1 if the sensor has a fresh reading.",
                {{"sensor", std::string(sensor)}}, health.is_up(snapshot.taken));
  }
  if (!snapshot.up()) {
    metrics.add("cachex_probe_down_info", "Why there is no reading. The log has the remedy.",
                {{"reason", std::string(snapshot.down_reason())}}, 1);
  }
  if (snapshot.rate_health().last_success) {
    const auto when = options.taken - (snapshot.taken - *snapshot.rate_health().last_success);
    metrics.add("cachex_probe_last_success_timestamp_seconds", "When the last reading was made.",
                {}, seconds(when.time_since_epoch()));
  }
  metrics.add("cachex_probe_cpu_coverage_ratio",
              "The share of online vCPUs whose domain has a fresh reading.", {}, snapshot.coverage);
  metrics.add("cachex_online_cpus", "The number of online vCPUs.", {}, snapshot.online_cpus);
  metrics.add("cachex_probe_pinned_ratio",
              "The share of the probe's pages that the guest kernel cannot move or swap.", {},
              snapshot.pinned_share);
  metrics.add("cachex_probe_cycles_total", "Rounds of windows over all domains.", {},
              totals.cycles);
  metrics.add("cachex_topology_changes_total", "Times that vCPUs were found in other domains.", {},
              totals.regroupings);
  add_by_reason(metrics, "cachex_probe_failures_total",
                "Builds that failed or were put off, and spells with no reading.", kReasonNames,
                totals.failures);
  add_by_reason(metrics, "cachex_probe_dropped_samples_total",
                "Windows that were disturbed, and so not used.", kDropNames, totals.drops);
  add_by_reason(metrics, "cachex_probe_rebuilds_total", "Builds of eviction sets after the first.",
                kRebuildNames, totals.rebuilds);
  metrics.add_histogram("cachex_probe_pause_seconds",
                        "How long other work was held off vCPUs, by a pause or by a topology "
                        "check that had to wait.",
                        pause_histogram(totals));
}

}  // namespace

prometheus::ClientMetric& MetricSet::new_series(const std::string& name, const std::string& help,
                                                prometheus::MetricType type) {
  const auto family =
      families_.try_emplace(name, prometheus::MetricFamily{name, help, type, {}}).first;
  return family->second.metric.emplace_back();
}

void MetricSet::add(const std::string& name, const std::string& help, Labels labels,
                    std::optional<double> value) {
  using enum prometheus::MetricType;
  if (value) {
    prometheus::ClientMetric& series =
        new_series(name, help, name.ends_with("_total") ? Counter : Gauge);
    series.label = std::move(labels);
    series.counter.value = series.gauge.value = *value;
  }
}

void MetricSet::add_histogram(const std::string& name, const std::string& help,
                              prometheus::ClientMetric::Histogram histogram) {
  new_series(name, help, prometheus::MetricType::Histogram).histogram = std::move(histogram);
}

std::string MetricSet::text() const {
  std::vector<prometheus::MetricFamily> families;
  families.reserve(families_.size());
  for (const auto& [name, family] : families_) {
    families.push_back(family);
  }
  return prometheus::TextSerializer().Serialize(families);
}

void add_snapshot(MetricSet& metrics, const Snapshot& snapshot, const MetricOptions& options) {
  metrics.add("cachex_build_info", "The version of cachex.", {{"version", std::string(kVersion)}},
              1);
  metrics.add("cachex_machine_info", "The CPU that the guest is told it has.",
              {{"cpu_model", snapshot.cpu_model}}, 1);
  metrics.add("cachex_colors", "Page colors that this VM's memory has, as measured.", {},
              field(snapshot.geometry, &Geometry::colors));
  metrics.add("cachex_palette_epoch", "Changes when color numbers change their meaning.", {},
              field(snapshot.geometry, &Geometry::palette_epoch));
  add_health(metrics, snapshot, options);
  add_slowdown(metrics, snapshot);
  for (const LlcReading& llc : snapshot.llcs) {
    const Labels labels = {{"llc", std::to_string(number(llc.domain.id()))}};
    add_signals(metrics, labels, llc);
    add_rates(metrics, labels, llc);
    add_totals(metrics, labels, llc.totals);
    if (snapshot.knows_busy_time) {
      metrics.add("cachex_llc_busy_seconds_total",
                  "CPU time that this VM used on the domain's vCPUs.", labels,
                  llc.totals.busy_seconds);
    }
    add_layout(metrics, labels, llc, snapshot);
    if (options.per_color) {
      add_colors(metrics, labels, llc);
    }
  }
}

}  // namespace cachex
