// Turns the sensors' signals into the slowdown. Each vCPU counts by how busy it is. What this VM's
// own work does to the cache and to memory is left out, by the neighbors' share of the evictions.
#pragma once

#include "base/moving_average.h"
#include "contention/slowdown_weights.h"
#include "reading/snapshot.h"

namespace cachex {

// Gives nothing for an Arm CPU of a kind that no weights have been fitted on.
std::optional<Weights> weights_for(bool is_x86, std::string_view cpu_model);

class SlowdownMeter {
 public:
  void configure(Duration half_life, Duration fresh_for) {
    half_life_ = half_life;
    fresh_for_ = fresh_for;
  }

  // `where` is an LLC domain for the cache and for memory, and otherwise a vCPU.
  void add(Cause cause, CpuId where, double signal, Instant now) {
    signals_.at(cause)[where].add(signal, now, half_life_);
  }
  void forget_signals() {
    signals_ = {};
    busy_time_.clear();
  }

  // Sets the signals and, if there are weights, the slowdown. It credits the time that the vCPUs
  // have worked since the last call. The snapshot must have its rates and busy shares.
  void assess(Snapshot& snapshot, const std::optional<Weights>& model,
              const std::map<CpuId, Duration>& busy_time);

 private:
  // One cause's signal, as a mean over the vCPUs.
  struct Signal {
    double weight = 0;
    double smoothed = 0;  // the host's part
    double latest = 0;
    double own = 0;
    double chance = 0;  // the uncertainty
    double doubt = 0;   // of the host's part, how much might yet be our own
  };

  [[nodiscard]] std::optional<Signal> signal(Cause cause, const Snapshot& snapshot,
                                             const std::map<CpuId, double>& weights) const;
  [[nodiscard]] std::optional<double> busy_cpus(const LlcReading& llc,
                                                const Snapshot& snapshot) const;
  void credit(Snapshot& snapshot, const Weights& model, const std::map<CpuId, Duration>& busy_time);

  Duration half_life_{};
  Duration fresh_for_{};
  ByCause<std::map<CpuId, MovingAverage>> signals_;
  std::map<CpuId, Duration> busy_time_;
  std::map<CpuId, MovingAverage> busy_shares_;
  double busy_seconds_ = 0;
  ByCause<double> lost_seconds_{};
  ByCause<double> signal_seconds_{};
};

}  // namespace cachex
