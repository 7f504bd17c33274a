// What the kernel offers this process, found by trying.
#pragma once

#include "platform/linux/system_files.h"

namespace cachex {

struct Features {
  // Each is 0 if it works, else the errno.
  int real_time = 0;
  int high_priority = 0;
  int bpf_maps = 0;

  bool bpffs_mounted = false;
  bool cpu_quota = false;
  bool sched_ext = false;
  std::string other_scheduler;  // the sched_ext scheduler that is running, if any
  bool loads_modules = false;
  bool wants_signed_modules = false;
  bool module_loaded = false;
};

Features detect_features(const SystemFiles& files);

}  // namespace cachex
