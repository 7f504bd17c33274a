// The memory sensor gives the latency of one miss in each LLC domain. It flushes one line in each
// of some pages, and times dependent loads of them. Neighbors that keep the memory busy make it
// longer.
#pragma once

#include <deque>

#include "sensors/domain_pages.h"
#include "sensors/self_test.h"

namespace cachex {

class MemorySensor final : public Sensor {
 public:
  MemorySensor(Workbench& bench, Random random) : bench_(bench), random_(random) {}

  [[nodiscard]] std::string_view name() const override { return "memory"; }
  [[nodiscard]] SensorHealth health() const override { return self_test_.health(); }
  [[nodiscard]] Instant due() const override { return self_test_.due(next_sample_); }
  bool step() override;
  void configure(const ProbeSettings& before) override;
  void report(Snapshot& snapshot) override;

 private:
  static constexpr std::size_t kPages = 48;

  // The ticks that a chain of loads takes.
  struct Timing {
    double flushed = 0;
    double cached = 0;
    bool was_cold = false;

    [[nodiscard]] bool is_sound() const;
  };
  struct Domain {
    MovingAverage latency;
    std::deque<double> latest;
  };

  // A step of a coarse timer must be a small part of a chain's time.
  [[nodiscard]] std::size_t chain_length() const {
    return bench_.calibration->times_chains ? 24 : 8;
  }
  Timing time_misses(Core& core, std::span<Page> pages, Random& random) const;
  // Returns a timing for each domain.
  Result<std::vector<Timing>> time_domains();
  Result<> test();
  bool take_sample();

  Workbench& bench_;
  Random random_;
  SelfTest self_test_{bench_, name()};
  DomainPages pages_{bench_.machine, kPages};
  std::map<CpuId, Domain> domains_;
  Instant next_sample_{};
};

}  // namespace cachex
