#pragma once

#include <optional>

#include "platform/calibration.h"
#include "topology/topology.h"

namespace cachex {

enum class Distance { kStacked, kSameCore, kSameLlc, kApart };

// Reads a distance from the time that a line takes from one vCPU to another. Its scale is this
// machine's own LLC and DRAM latency, so that it needs no second pair to compare with.
class DistanceMeter {
 public:
  DistanceMeter(Machine& machine, const Calibration& calibration);

  // One quick try. None if the two did not run together.
  [[nodiscard]] std::optional<Distance> glance(CpuId first, CpuId second) const;
  // Tries until two answers agree, with growing patience.
  [[nodiscard]] std::optional<Distance> measure(CpuId first, CpuId second) const;

 private:
  [[nodiscard]] Distance distance(double one_way_ticks) const;

  Machine* machine_;
  double same_core_below_;
  double same_llc_below_;
};

// Leaves out a vCPU that cannot be measured. `previous` only decides which pairs are tried first.
Topology discover_topology(const DistanceMeter& meter, std::span<const CpuId> cpus,
                           const Topology& previous);

}  // namespace cachex
