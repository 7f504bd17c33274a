#pragma once

#include "base/back_off.h"
#include "sensors/sensor.h"
#include "topology/machine_job.h"

namespace cachex {

// Lays the groundwork, again and again until it works, and reports the machine and its topology.
class GroundworkStage final : public Activity {
 public:
  GroundworkStage(Workbench& bench, Random random) : bench_(bench), random_(random) {}

  [[nodiscard]] Instant due() const override;
  bool step() override;
  void configure(const ProbeSettings& before) override;
  void report(Snapshot& snapshot) override;

 private:
  Workbench& bench_;
  Random random_;
  BackOff retry_{std::chrono::seconds(1), std::chrono::minutes(5)};
  Instant next_try_{};
  std::optional<Error> failure_;
  std::optional<Error> no_colors_;
  ProbeTotals totals_;
  std::optional<MachineJob> job_;
};

}  // namespace cachex
