// What the kernel says of the machine.
#pragma once

#include <limits>
#include <map>
#include <string>

#include "base/units.h"

namespace cachex {

struct MemoryState {
  static constexpr std::size_t kUnknown = std::numeric_limits<std::size_t>::max();

  std::size_t available_bytes = 0;  // the least of the machine's and our cgroups', or kUnknown
  bool under_pressure = false;
};

// What the guest is told. Never the source of a reading.
struct Advertised {
  std::string cpu_model;
  std::map<CpuId, std::size_t> llc_bytes;
  // The lowest vCPU that is said to share each one's LLC, and its core.
  std::map<CpuId, CpuId> llc_of = {};
  std::map<CpuId, CpuId> core_of = {};
  bool is_x86 = true;
};

}  // namespace cachex
