// What the kernel offers this process, found by trying.
#pragma once

#include "os/guest_partition.h"
#include "os/system_files.h"

namespace cachex {

struct SchedExt {
  bool available = false;
  std::string running;  // the running scheduler's name, if any
};

struct Features {
  // Each is 0 if it works, else the errno.
  int real_time = 0;
  int high_priority = 0;
  int bpf_maps = 0;

  bool bpffs_mounted = false;
  bool cpu_quota = false;
  bool real_time_budget = false;  // our cgroup has a cpu.rt_runtime_us
  SchedExt sched_ext;
  bool loads_modules = false;
  bool wants_signed_modules = false;
  bool module_loaded = false;
  std::optional<GuestPartition> partition;  // Only root can read it.
};

SchedExt read_sched_ext(const SystemFiles& files);
Features detect_features(const SystemFiles& files);

}  // namespace cachex
