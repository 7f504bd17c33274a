// A reading in words, for the terminal report and the status page.
#pragma once

#include <string>

#include "contention/snapshot.h"

namespace cachex {

std::string format_bytes(std::size_t bytes);
std::string format_rate(const Rate& rate);
std::string format_half_life(const Rate& rate);
// "vCPU 3" or "vCPUs 0-3,8".
std::string format_cpus(std::span<const CpuId> cpus);

// One sentence: who takes the cache, and what that leaves.
std::string verdict(const LlcReading& llc);

}  // namespace cachex
