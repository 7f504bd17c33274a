#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "report/host_json.h"
#include "report/report.h"
#include "report/version.h"
#include "report/wording.h"

namespace cachex {
namespace {

using Json = nlohmann::ordered_json;

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <typename T, typename Field>
Json or_null(const std::optional<T>& value, Field field) {
  return value ? Json(std::invoke(field, *value)) : Json();
}

Json each_color(const LlcReading& llc, auto value_of) {
  Json values = Json::array();
  std::ranges::transform(llc.by_color, std::back_inserter(values), value_of);
  return values;
}

Json llc_json(const LlcReading& llc, const Snapshot& snapshot) {
  const Rates& rates = llc.rates;
  std::vector<CpuId> stacked;
  std::ranges::set_intersection(llc.domain.cpus, snapshot.topology.stacked,
                                std::back_inserter(stacked));
  return {
      {"id", llc.domain.id()},
      {"cpus", llc.domain.cpus},
      {"cores", snapshot.topology.cores_of(llc.domain)},
      {"stacked_cpus", stacked},
      {"ways", llc.method == RateMethod::kEvictionSets ? or_null(snapshot.geometry, &Geometry::ways)
                                                       : Json()},
      {"retention_seconds",
       or_null(llc.retention, [](const Retention& found) { return seconds(found.age); })},
      {"retention_is_lower_bound", or_null(llc.retention, &Retention::is_lower_bound)},
      {"memory_latency_seconds", or_null(llc.memory_latency, seconds)},
      {"method", or_null(llc.method, [](RateMethod method) { return name(method); })},
      {"eviction_rate", or_null(rates.all_causes, &Rate::per_second)},
      {"eviction_rate_uncertainty", or_null(rates.all_causes, &Rate::uncertainty)},
      {"neighbor_eviction_rate", or_null(rates.neighbors, &Rate::per_second)},
      {"neighbor_eviction_rate_uncertainty", or_null(rates.neighbors, &Rate::uncertainty)},
      {"saturated", or_null(rates.all_causes, &Rate::is_lower_bound)},
      {"tier", or_null(llc.tier)},
      {"rank", or_null(rates.neighbor_rank)},
      {"half_life_seconds", or_null(rates.all_causes.value_or(Rate{}).half_life_seconds())},
      {"advertised_bytes", or_null(llc.advertised_bytes)},
      {"effective_bytes", or_null(llc.effective_size, &EffectiveSize::bytes)},
      {"effective_low_bytes", or_null(llc.effective_size, &EffectiveSize::low_bytes)},
      {"effective_high_bytes", or_null(llc.effective_size, &EffectiveSize::high_bytes)},
      {"effective_age_seconds",
       or_null(llc.effective_size, [](const EffectiveSize& size) { return seconds(size.age); })},
      {"color_rates",
       each_color(llc,
                  [](const Rates& color) { return or_null(color.all_causes, &Rate::per_second); })},
      {"color_neighbor_rates",
       each_color(llc,
                  [](const Rates& color) { return or_null(color.neighbors, &Rate::per_second); })},
      {"color_ranks",
       each_color(llc, [](const Rates& color) { return or_null(color.all_causes_rank); })},
      {"verdict", verdict(llc)},
  };
}

Json slowdown_json(const Slowdown& slowdown) {
  Json json = {{"total", slowdown.total()}, {"uncertainty", slowdown.uncertainty}};
  for (const Cause cause : kCauses) {
    json[kCauseNames.at(cause)] = or_null(slowdown.by_cause.at(cause));
  }
  json["cache_heavy"] = slowdown.cache_heavy;
  json["own_work"] = slowdown.own_work;
  return json;
}

Json signals_json(const Snapshot& snapshot) {
  Json json;
  for (const Cause cause : kCauses) {
    json[kCauseNames.at(cause)] = or_null(snapshot.signals.at(cause));
  }
  return json;
}

Json cpus_json(const Snapshot& snapshot) {
  Json cpus = Json::array();
  for (const auto& [cpu, core] : snapshot.cores) {
    cpus.push_back({{"cpu", cpu},
                    {"hertz", core.hertz},
                    {"speed_ratio", core.speed_ratio},
                    {"sibling_busy_ratio", core.sibling_busy},
                    {"sibling_is_ours", core.sibling_is_ours}});
  }
  return cpus;
}

Json gate_json(const GateReport& gate) {
  return {{"limit", gate.limit},
          {"result", gate.result},
          {"low", gate.low},
          {"high", or_null(gate.high)}};
}

}  // namespace

std::string json_report(const Snapshot& snapshot, const ProbeRun& run) {
  Json llcs = Json::array();
  for (const LlcReading& llc : snapshot.llcs) {
    llcs.push_back(llc_json(llc, snapshot));
  }
  const Json report = {
      {"version", kVersion},
      {"time", format_utc(run.ended)},
      {"duration_seconds", seconds(std::chrono::round<std::chrono::milliseconds>(run.duration))},
      {"host", host_json(run.host)},
      {"verdict", fmt::format("{}", fmt::join(host_verdict(snapshot), " "))},
      {"slowdown", or_null(snapshot.slowdown, slowdown_json)},
      {"signals", signals_json(snapshot)},
      {"gate", or_null(run.gate, gate_json)},
      {"steal_ratio", or_null(snapshot.steal_share)},
      {"cpu_model", snapshot.cpu_model},
      {"colors", or_null(snapshot.geometry, &Geometry::colors)},
      {"palette_epoch", or_null(snapshot.geometry, &Geometry::palette_epoch)},
      {"cpu_coverage", snapshot.coverage},
      {"cpus", cpus_json(snapshot)},
      {"llcs", llcs},
  };
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace cachex
