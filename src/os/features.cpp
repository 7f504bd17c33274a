#include "os/features.h"

#include <linux/bpf.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <cstring>
#include <future>

#include "os/file_descriptor.h"

namespace cachex {
namespace {

// Makes the attempt on a thread that ends at once, so that a raised priority ends with it.
int error_of(int (*attempt)()) {
  return std::async(std::launch::async, [attempt] { return attempt() == 0 ? 0 : errno; }).get();
}

int try_bpf_map() {
  bpf_attr array;
  std::memset(&array, 0, sizeof(array));
  array.map_type = BPF_MAP_TYPE_ARRAY;
  array.key_size = array.value_size = sizeof(std::uint32_t);
  array.max_entries = 1;
  const FileDescriptor map(
      static_cast<int>(syscall(SYS_bpf, BPF_MAP_CREATE, &array, sizeof(array))));
  return map ? 0 : errno;
}

std::string first_line(const std::filesystem::path& path) {
  const std::string text = read_system_file(path);
  return text.substr(0, text.find('\n'));
}

}  // namespace

SchedExt read_sched_ext(const SystemFiles& files) {
  const std::string state = first_line(files.sysfs / "kernel/sched_ext/state");
  // An ejected scheduler's name stays until its owner lets go.
  return {!state.empty(),
          state == "disabled" ? "" : first_line(files.sysfs / "kernel/sched_ext/root/ops")};
}

Features detect_features(const SystemFiles& files) {
  struct statfs mounted{};
  const std::string lockdown = first_line(files.sysfs / "kernel/security/lockdown");
  return {
      .real_time = error_of([] {
        const sched_param lowest{1};
        return sched_setscheduler(0, SCHED_FIFO, &lowest);
      }),
      .high_priority = error_of([] { return setpriority(PRIO_PROCESS, gettid(), PRIO_MIN); }),
      .bpf_maps = try_bpf_map(),
      .bpffs_mounted =
          statfs((files.sysfs / "fs/bpf").c_str(), &mounted) == 0 && mounted.f_type == BPF_FS_MAGIC,
      .cpu_quota = files.has_cpu_quota(),
      .real_time_budget = files.has_real_time_budget(),
      .sched_ext = read_sched_ext(files),
      .loads_modules = first_line(files.procfs / "sys/kernel/modules_disabled") == "0",
      .wants_signed_modules =
          first_line(files.sysfs / "module/module/parameters/sig_enforce") == "Y" ||
          (!lockdown.empty() && !lockdown.starts_with("[none]")),
      .module_loaded = first_line(files.sysfs / "module/cachex/initstate") == "live",
      .partition = find_guest_partition(read_system_file(files.sysfs / "firmware/dmi/tables/DMI")),
  };
}

}  // namespace cachex
