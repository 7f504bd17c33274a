// The core sensor gives each vCPU's clock, and how often the other thread of its core is busy.
//
// A look times a chain of operations, whose length in cycles is known, and then a loop that
// fills the core. That loop does the same work in every cycle unless a sibling thread takes part of
// the core, and with it part of the L1 and L2. Busy vCPUs are looked at many times a second. Idle
// ones sleep, but for one if the whole VM is idle.
#pragma once

#include "sensors/self_test.h"

namespace cachex {

bool had_busy_sibling(const CoreLook& look, const Workbench& bench);

class CoreSensor final : public Sensor {
 public:
  CoreSensor(Workbench& bench, Random random) : bench_(bench), random_(random) {}

  [[nodiscard]] std::string_view name() const override { return "core"; }
  [[nodiscard]] SensorHealth health() const override { return self_test_.health(); }
  [[nodiscard]] Instant due() const override { return self_test_.due(next_sample_); }
  bool step() override;
  void configure(const ProbeSettings& before) override;
  void report(Snapshot& snapshot) override;

 private:
  struct Averages {
    MovingAverage hertz;
    MovingAverage speed;
    MovingAverage sibling_busy;
    MovingAverage sibling_is_ours;  // Some hosts put two vCPUs on one core for a moment.
  };

  Result<> test();
  void choose_cpus();
  void note_records(std::span<const CoreLook> looks);
  void spin_if_slow(CpuId cpu, std::span<const CoreLook> looks);
  void add(CpuId cpu, std::span<const CoreLook> looks);
  [[nodiscard]] bool sibling_is_ours(CpuId cpu) const;

  Workbench& bench_;
  Random random_;
  SelfTest self_test_{bench_, name()};
  std::map<CpuId, std::vector<CoreLook>> looks_;  // of this step
  std::vector<CoreLook> contenders_;              // for the records
  std::map<CpuId, Averages> averages_;
  Instant next_sample_{};
};

}  // namespace cachex
