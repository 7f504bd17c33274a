#pragma once

#include "contention/ledger.h"

namespace cachex {

struct ProbeSettings {
  // Between cycles, at least 100 ms. Each costs about 2 ms of CPU time per domain.
  Duration interval = std::chrono::seconds(1);
  PauseSettings pauses;
  // Between routine rebuilds. Each costs a second or two of CPU time.
  Duration rebuild_interval = std::chrono::hours(1);
  // The most that a build or a pointer chase may allocate.
  std::size_t memory_limit = 256 * kMiB;
  Smoothing smoothing;
};

}  // namespace cachex
