// The Prime+Probe sensor gives each LLC domain's eviction rates, by color, and its effective size.
//
// Once a cycle it fills some LLC sets with its own lines, waits, and times which are left. Between
// cycles it builds the eviction sets that this takes, and chases pointers to find the size. It
// costs far more than the other sensors, so it leaves out cycles while they see no change.
#pragma once

#include "sensors/prime_probe/chase_schedule.h"
#include "sensors/prime_probe/set_supply.h"

namespace cachex {

class PrimeProbe final : public Sensor {
 public:
  PrimeProbe(Workbench& bench, Random random, ChaseSchedule::Pace chase_pace);
  PrimeProbe(Workbench& bench, Random random)
      : PrimeProbe(bench, random,
                   bench.manner == Manner::kBrisk ? ChaseSchedule::Pace::brisk()
                                                  : ChaseSchedule::Pace::unobtrusive()) {}

  [[nodiscard]] std::string_view name() const override { return kPrimeProbe; }
  [[nodiscard]] SensorHealth health() const override;
  // It is off where only chains can be timed. The groundwork says so in the log.
  [[nodiscard]] bool is_on() const override {
    return supply_.sets() || !bench_.calibration || !bench_.calibration->times_chains;
  }
  [[nodiscard]] Instant due() const override;
  bool step() override;
  void configure(const ProbeSettings& before) override;
  void report(Snapshot& snapshot) override;

 private:
  [[nodiscard]] Instant next_cycle() const;
  [[nodiscard]] Instant next_chase_step() const;
  void run_cycle();
  bool build();
  void chase();
  Result<> measure_size(TaskRunner& runner, const LlcDomain& domain);
  void offer_colors();

  Workbench& bench_;
  Random random_;
  ProbeTotals totals_;
  Monitor monitor_;
  SetSupply supply_;
  ChaseSchedule chases_;

  Instant next_cycle_{};
  Instant rest_until_{};  // the next cycle waits until then while the load is steady
  int full_cycles_ = 0;   // with these colors
  Instant next_chase_look_ = Instant::max();
  std::optional<Instant> last_success_;
  std::optional<Error> failure_;
  std::vector<Sample> samples_;  // not yet reported

  std::optional<MachineJob> chase_;  // last, since it uses the others until it has ended
};

}  // namespace cachex
