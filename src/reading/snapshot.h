// A Snapshot is all that is known at one moment. It is complete when it is published, and nobody
// changes it. Reports, metrics and policies read this and nothing else.
#pragma once

#include "base/result.h"
#include "reading/differences.h"
#include "reading/sample.h"
#include "reading/slowdown.h"
#include "reading/values.h"
#include "reading/workload.h"
#include "topology/topology.h"

namespace cachex {

// Each of these values is absent unless it was just measured.
struct Rates {
  std::optional<Rate> all_causes;
  std::optional<Rate> neighbors;
  std::optional<int> all_causes_rank;
  std::optional<int> neighbor_rank;
};

struct Integral {
  double evictions = 0;  // per line: the rate times the time that it stood
  double seconds = 0;
};

// These go on counting when a domain comes back.
struct LlcTotals {
  double probed_lines = 0;
  double evicted_lines = 0;
  double busy_seconds = 0;  // summed over its vCPUs
  Integral all_causes;
  Integral neighbors;
  std::array<double, kTierNames.size()> tier_seconds{};
};

struct LlcReading {
  LlcDomain domain;
  std::optional<Retention> retention;
  std::optional<Duration> memory_latency;
  Rates rates;
  std::optional<RateMethod> method;
  // The share of evictions that the evidence leaves to the neighbors, and the least that it could
  // be.
  std::optional<double> neighbors_share;
  double least_neighbors_share = 0;
  std::vector<Rates> by_color;
  std::optional<int> tier;
  std::vector<std::optional<int>> color_tiers;  // plain grades, which do not wait for agreement
  std::optional<Duration> window;
  std::optional<std::size_t> advertised_bytes;
  std::optional<EffectiveSize> effective_size;
  bool lacks_helper = false;  // it has one core, and this CPU's eviction sets take two
  LlcTotals totals;
};

// What the current build found.
struct Geometry {
  std::size_t colors = 0;
  std::size_t ways = 0;
  std::uint64_t palette_epoch = 0;
  std::size_t sets = 0;
  bool needs_helper = false;
  std::size_t comb_width = 0;
};

enum class Rebuild { kInterval, kBrokenSets, kDrift };
inline constexpr std::array<std::string_view, 3> kRebuildNames = {"interval", "broken_sets",
                                                                  "drift"};

inline constexpr std::array<double, 6> kPauseBucketSeconds = {0.0005, 0.001, 0.002,
                                                              0.003,  0.005, 0.01};

struct ProbeTotals {
  std::uint64_t cycles = 0;
  std::uint64_t regroupings = 0;
  std::array<std::uint64_t, kReasonNames.size()> failures{};
  std::array<std::uint64_t, kDropNames.size()> drops{};
  std::array<std::uint64_t, kRebuildNames.size()> rebuilds{};
  // Counts the pauses in each bucket, not cumulatively. The last entry is for those above every
  // bound.
  std::array<std::uint64_t, kPauseBucketSeconds.size() + 1> pauses{};
  double pause_seconds = 0;

  void count_pauses(std::span<const Duration> lengths);
  ProbeTotals& operator+=(const ProbeTotals& other);
};

// Sensors are named after their folders.
inline constexpr std::string_view kPrimeProbe = "prime_probe";
inline constexpr std::string_view kRetention = "retention";
inline constexpr std::string_view kWorkloads = "workloads";

struct SensorHealth {
  std::optional<Instant> last_success;
  Instant expires{};             // Its readings must not be shown after this.
  std::optional<Error> failure;  // why it has no reading, once that is known

  [[nodiscard]] bool is_up(Instant now) const { return last_success && now < expires; }
};

struct Snapshot {
  Instant taken{};
  bool disabled = false;
  std::optional<Error> groundwork_failure;  // No sensor can prepare while there is one.
  std::map<std::string_view, SensorHealth> sensors;

  std::string cpu_model;
  std::size_t online_cpus = 0;
  bool knows_busy_time = true;
  std::optional<Geometry> geometry;
  std::optional<Error> no_colors;  // why there will be no geometry on this machine
  Topology topology;
  double coverage = 0;      // the share of online vCPUs whose domain has a reading
  double pinned_share = 0;  // of the probe's pages
  std::vector<LlcReading> llcs;
  std::vector<Color> hottest_first;  // over the whole VM; empty until SteadyRanks can tell
  std::vector<Sample> samples;       // of this cycle, unsmoothed
  ProbeTotals totals;

  std::map<CpuId, CoreReading> cores;         // of the vCPUs that were watched lately
  std::map<CpuId, double> busy_shares;        // lately; empty where the kernel's count is hidden
  std::optional<CpuDifferences> differences;  // while a policy asks for them
  // The host's part of what the slowdown is made of, and that summed over the busy time.
  ByCause<std::optional<double>> signals;
  ByCause<double> signal_seconds{};
  bool has_weights = true;  // Without them there are only the signals.
  std::optional<Slowdown> slowdown;
  std::optional<Slowdown> latest_slowdown;  // from each signal's newest sample, unsmoothed
  double busy_seconds = 0;
  ByCause<double> lost_seconds{};  // the part of those that the slowdown is
  std::optional<Workloads> workloads;
  std::optional<double> steal_seconds;
  std::optional<double> steal_share;  // of the vCPUs' time, lately

  // Whether some domain has an eviction rate.
  [[nodiscard]] bool up() const;
  // Returns the health of the sensor that gives the eviction rates. While that sensor is down, a
  // failure of the groundwork counts as its failure.
  [[nodiscard]] SensorHealth rate_health() const;
  // When the first of its readings expires.
  [[nodiscard]] Instant expires() const;
  // "disabled", the failure's reason, "starting" before the first reading, or else "stale".
  [[nodiscard]] std::string_view down_reason() const;
  // Returns what may still be shown once the readings have expired.
  [[nodiscard]] Snapshot expired() const;
};

}  // namespace cachex
