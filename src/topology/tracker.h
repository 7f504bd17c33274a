// The tracker keeps the topology current while the host moves vCPUs and the guest adds or removes
// them. A full discovery is slow, so it checks a few pairs of vCPUs at a time, and discovers anew
// if a pair has moved, if the vCPUs change, or after a minute. It also follows how busy each vCPU
// is, so that work goes to the least busy.
#pragma once

#include <utility>

#include "topology/discovery.h"

namespace cachex {

class TopologyTracker {
 public:
  enum class Check {
    kSome,  // a few pairs for each domain, in rotation
    kAll,   // every vCPU against its domain, and every small domain against every other
  };
  enum class Verdict { kConfirmed, kUnconfirmed, kChanged };

  explicit TopologyTracker(Machine& machine) : machine_(machine) {}

  // Sets the scale of distances and measures the topology. It is empty until then.
  void calibrate(const Calibration& calibration);
  // Keeps all work on these vCPUs, from the next refresh(). An empty list means all but the
  // tickless ones.
  void confine(std::vector<CpuId> cpus) { confined_to_ = std::move(cpus); }
  // No check holds other work off a vCPU for longer.
  void limit_holds(Duration longest) { holds_.longest = longest; }
  // The long holds since the last call.
  std::vector<Duration> take_holds() { return std::exchange(holds_.long_ones, {}); }
  // Reads which vCPUs there are and how busy they have been. Call it before handing out work.
  void refresh();
  void refresh_if_older_than(Duration age);
  // Measures anew if some pair is not where it was.
  Verdict check(Check scope);
  void rediscover();
  // Makes Check::kSome take other pairs.
  void rotate() { ++turn_; }

  [[nodiscard]] const Topology& topology() const { return topology_; }
  [[nodiscard]] const Cpus& cpus() const { return cpus_; }
  [[nodiscard]] const std::map<CpuId, Duration>& busy_time() const { return busy_time_; }
  [[nodiscard]] Instant refreshed() const { return refreshed_; }
  [[nodiscard]] std::uint64_t regroupings() const { return regroupings_; }
  // Says why a vCPU's thread could not be started, if that has happened.
  [[nodiscard]] const std::optional<Error>& refusal() const { return refusal_; }
  // The share of the last second or two for which each vCPU has worked.
  [[nodiscard]] std::map<CpuId, double> busy_shares() const;
  [[nodiscard]] std::optional<double> busy_share(CpuId cpu) const;
  // The share of online vCPUs whose domain is known.
  [[nodiscard]] double coverage() const;
  // Online vCPUs whose domain is not known. No pause can hold their work off.
  [[nodiscard]] std::vector<CpuId> out_of_reach() const;
  // Whether each of those was seen to be idle lately. True if there is none.
  [[nodiscard]] bool idle_out_of_reach() const;
  // Whether they have also done no work since refresh(). It waits for the kernel's next count.
  bool stayed_idle_out_of_reach();

  // The domain's least busy vCPU, with a helper if one is wanted and it has another core.
  [[nodiscard]] Crew crew_in(const LlcDomain& domain, bool with_helper) const;
  // Returns crews that share no core, the least busy first. If helpers are wanted, there may be
  // none.
  [[nodiscard]] std::vector<Crew> crews(bool with_helpers) const;

 private:
  [[nodiscard]] std::vector<CpuId> responsive_cpus() const;
  [[nodiscard]] std::vector<CpuId> least_busy_first(std::vector<CpuId> cpus) const;
  [[nodiscard]] std::vector<CpuId> one_per_core(const LlcDomain& domain) const;

  Machine& machine_;
  Holds holds_;
  std::optional<DistanceMeter> meter_;
  std::vector<CpuId> confined_to_;
  Cpus cpus_;
  Topology topology_;
  mutable std::optional<Error> refusal_;
  std::map<CpuId, Duration> busy_time_;
  std::map<CpuId, Duration> recent_work_;
  Duration recent_time_{};  // in which that work was done
  Instant refreshed_{};
  Instant next_discovery_{};
  std::size_t turn_ = 0;
  std::uint64_t regroupings_ = 0;
};

}  // namespace cachex
