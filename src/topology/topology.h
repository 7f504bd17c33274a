// Which vCPUs share a core or an LLC, as measured.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "platform/units.h"

namespace cachex {

// vCPUs that share an LLC now. A guest cannot tell which physical one.
struct LlcDomain {
  std::vector<CpuId> cpus;  // ascending

  [[nodiscard]] CpuId id() const { return cpus.front(); }
  bool operator==(const LlcDomain&) const = default;
};

struct Topology {
  std::vector<LlcDomain> domains;  // by ascending id
  std::map<CpuId, CpuId> core_of;  // each measured vCPU's core, named by its lowest vCPU
  std::set<CpuId> stacked;         // vCPUs that take turns with another on one hardware thread

  bool operator==(const Topology&) const = default;
};

}  // namespace cachex
