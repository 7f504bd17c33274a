// A Sensor prepares itself, takes samples, and reports them with its own health. One that fails
// takes no other with it. The coordinator calls one function of one sensor at a time, so no
// measurement disturbs another, and each call must be over within about a tenth of a second.
#pragma once

#include "color/color_model.h"
#include "config/settings.h"
#include "contention/best_seen.h"
#include "contention/cross_check.h"
#include "contention/ledger.h"
#include "contention/slowdown_meter.h"
#include "sensors/sustained_clock.h"
#include "sensors/window_rounds.h"

namespace cachex {

enum class Manner {
  kUnobtrusive,  // forever, beside production work
  kBrisk,        // while a person waits for the average of one run, so no reading expires
};

// What the sensors share.
struct Workbench {
  Machine& machine;
  TopologyTracker& tracker;
  Manner manner;
  std::function<void(const std::string&)> progress;  // tells a waiting person of a long step
  Advertised advertised;
  ProbeSettings settings = {};
  std::optional<Calibration> calibration = {};  // from the groundwork
  double ticks_per_second = 0;                  // the same
  // A sensor sets this when it has failed its own test, and the groundwork is then laid again.
  bool doubts_calibration = false;
  // Whichever sensor has found the page colors sets this, for as long as it can vouch for them.
  std::shared_ptr<const ColorModel> colors = {};
  // Cheap samples show that the load on the caches is steady, so dear ones can be fewer until then.
  Instant steady_until = {};
  SustainedClock sustained_clock = {};  // from the core sensor

  // Sensors put their samples in these, and the Assessment reports what follows from them.
  Ledger ledger = {};
  CrossCheck cross_check = {};
  BestSeen best_seen = {};
  SlowdownMeter slowdown = {};

  // How long a sensor counts as up after its last sample.
  [[nodiscard]] Duration up_for() const {
    return std::max<Duration>(5 * settings.interval, std::chrono::seconds(2));
  }
  // How long a sample may be shown.
  [[nodiscard]] Duration shown_for() const {
    return manner == Manner::kBrisk ? std::chrono::hours(24) : up_for();
  }
  // The signals behind the slowdown are far less noisy than rates, and so follow twice as fast.
  [[nodiscard]] Duration signal_half_life() const {
    return std::max(settings.smoothing.half_life / 2, 2 * settings.interval);
  }

  // A vCPU that is nearly always busy keeps its core warm, so its clock counts as it is.
  [[nodiscard]] bool may_be_cold(CpuId cpu) const {
    return tracker.busy_share(cpu).value_or(0) < 0.9;
  }
  // The ticks in a cycle of a vCPU that may be cold, once it is warm. Nothing if that is unknown.
  [[nodiscard]] std::optional<double> warm_clock(CpuId cpu) const {
    const std::optional<double> warm = sustained_clock.ticks_per_cycle(machine.now());
    return warm && may_be_cold(cpu) ? warm : std::nullopt;
  }

  void record(const Cycle& cycle, ProbeTotals& totals) {
    const Instant now = machine.now();
    cycle.count_in(totals);
    ledger.advance(now, tracker.topology(), tracker.busy_time());
    for (const Sample& sample : cycle.samples) {
      ledger.add(sample, now);
      cross_check.add(sample, now);
    }
  }
};

// Anything that wants time on the machine.
class Activity {
 public:
  virtual ~Activity() = default;

  // When it next wants a step, or Instant::max().
  [[nodiscard]] virtual Instant due() const = 0;
  // Returns whether there is something new to report.
  virtual bool step() = 0;
  // The workbench has new settings. If they disable measuring, it frees what it holds, and gets no
  // step until they enable it again.
  virtual void configure(const ProbeSettings& /*before*/) {}
  // Adds its part to the snapshot. By a sensor's turn, that has the topology and an entry for each
  // LLC domain.
  virtual void report(Snapshot& /*snapshot*/) {}
};

// A sensor gets no step before the groundwork is done.
class Sensor : public Activity {
 public:
  // A sensor is named after its folder.
  [[nodiscard]] virtual std::string_view name() const = 0;
  [[nodiscard]] virtual SensorHealth health() const = 0;
  // A sensor that the settings leave off is not listed in the snapshot.
  [[nodiscard]] virtual bool is_on() const { return true; }
};

}  // namespace cachex
