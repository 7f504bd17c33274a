#include "os/system_files.h"

#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <sstream>

#include "base/cpu_list.h"
#include "os/cpu_name.h"

namespace cachex {
namespace {

namespace fs = std::filesystem;

// Tasks stalled on memory for this percentage of the last ten seconds.
constexpr std::uint64_t kPressurePercent = 5;

// The rest of the first line that starts with `key`.
std::optional<std::string_view> text_after(std::string_view text, std::string_view key) {
  for (std::size_t at = text.find(key); at != std::string_view::npos; at = text.find(key, at + 1)) {
    if (at == 0 || text[at - 1] == '\n') {
      text.remove_prefix(std::min(text.find_first_not_of(" \t:", at + key.size()), text.size()));
      return text.substr(0, text.find('\n'));
    }
  }
  return std::nullopt;
}

std::optional<std::uint64_t> read_number(const fs::path& path) {
  return number_after(read_system_file(path), "");
}

struct MemoryController {
  std::string_view marker;  // what precedes our cgroup's path in /proc/self/cgroup
  std::string_view mount;
  std::string_view limit;
  std::string_view usage;
  std::string_view reclaimable;
};

constexpr std::array<MemoryController, 3> kMemoryControllers = {{
    {"0::/", "fs/cgroup", "memory.max", "memory.current", "inactive_file "},
    {"0::/", "fs/cgroup", "memory.high", "memory.current", "inactive_file "},
    {":memory:/", "fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
     "total_inactive_file "},
}};

// The directories of our cgroup and of each above it.
std::vector<fs::path> cgroup_directories(const SystemFiles& files, std::string_view marker,
                                         std::string_view mount) {
  const std::string membership = read_system_file(files.procfs / "self/cgroup");
  const std::size_t found = membership.find(marker);
  if (found == std::string::npos) {
    return {};
  }
  const std::size_t start = found + marker.size();
  std::vector<fs::path> directories = {files.sysfs / mount};
  for (const fs::path& name :
       fs::path(membership.substr(start, membership.find('\n', start) - start))) {
    directories.push_back(directories.back() / name);
  }
  return directories;
}

std::size_t room_in(const fs::path& cgroup, const MemoryController& controller) {
  const auto limit = read_number(cgroup / controller.limit);
  // Version 1 spells "no limit" as nearly 2^63, and memory.stat is slow to read.
  if (!limit || *limit > std::uint64_t{1} << 62U) {
    return MemoryState::kUnknown;
  }
  const auto used = read_number(cgroup / controller.usage).value_or(0);
  const auto reclaimable =
      number_after(read_system_file(cgroup / "memory.stat"), controller.reclaimable).value_or(0);
  return *limit - std::min(*limit, used - std::min(used, reclaimable));
}

// The vCPUs that head the columns of a table such as /proc/interrupts.
std::vector<CpuId> cpus_in_heading(const fs::path& table) {
  std::string heading;
  std::getline(std::ifstream(table), heading);
  std::istringstream words(heading);
  std::string list;
  for (std::string word; words >> word && word.starts_with("CPU");) {
    list += (list.empty() ? "" : ",") + word.substr(3);
  }
  return parse_cpu_list(list);
}

// The folder of the highest cache level beyond L2 that sysfs lists for the vCPU.
std::optional<fs::path> llc_folder(const fs::path& sysfs, CpuId cpu) {
  std::optional<fs::path> found;
  for (int index = 0;; ++index) {
    const fs::path cache =
        sysfs / fmt::format("devices/system/cpu/cpu{}/cache/index{}", number(cpu), index);
    const auto level = read_number(cache / "level");
    if (!level) {
      return found;
    }
    if (*level > 2 && read_number(cache / "size") > 0) {
      found = cache;
    }
  }
}

// The unit of the times in /proc/stat.
Duration clock_tick() { return Duration(std::chrono::seconds(1)) / sysconf(_SC_CLK_TCK); }

}  // namespace

std::optional<std::uint64_t> number_after(std::string_view text, std::string_view key) {
  const std::string_view rest = text_after(text, key).value_or("");
  std::uint64_t value = 0;
  const bool parsed = std::from_chars(rest.begin(), rest.end(), value).ec == std::errc{};
  return parsed ? std::optional(value) : std::nullopt;
}

std::string read_system_file(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return std::move(text).str();
}

std::vector<CpuId> SystemFiles::online_cpus() const {
  std::vector<CpuId> cpus = parse_cpu_list(read_system_file(sysfs / "devices/system/cpu/online"));
  if (cpus.empty()) {
    for (const auto& [cpu, time] : busy_time()) {
      cpus.push_back(cpu);
    }
  }
  return cpus;
}

bool is_kernels_own(const fs::path& path) {
  struct statfs mounted{};
  return statfs(path.c_str(), &mounted) == 0 &&
         (mounted.f_type == PROC_SUPER_MAGIC || mounted.f_type == SYSFS_MAGIC);
}

std::vector<CpuId> SystemFiles::kernels_cpus() const {
  std::vector<CpuId> cpus;
  if (const fs::path online = sysfs / "devices/system/cpu/online"; is_kernels_own(online)) {
    cpus = parse_cpu_list(read_system_file(online));
  }
  if (cpus.empty() && is_kernels_own(procfs / "stat")) {
    for (const auto& [cpu, time] : busy_time()) {
      cpus.push_back(cpu);
    }
  }
  // lxcfs leaves these alone. The second also lists vCPUs that are offline.
  for (const char* table : {"interrupts", "softirqs"}) {
    if (cpus.empty() && is_kernels_own(procfs / table)) {
      cpus = cpus_in_heading(procfs / table);
    }
  }
  return cpus;
}

std::vector<CpuId> SystemFiles::tickless_cpus() const {
  return parse_cpu_list(read_system_file(sysfs / "devices/system/cpu/nohz_full"));
}

std::map<CpuId, Duration> SystemFiles::busy_time() const {
  const Duration tick = clock_tick();
  std::map<CpuId, Duration> busy;
  std::ifstream stat(procfs / "stat");
  for (std::string line; std::getline(stat, line) && line.starts_with("cpu");) {
    if (line.starts_with("cpu ")) {
      continue;
    }
    std::istringstream fields(line.substr(3));
    int cpu = 0;
    enum Field { kUser, kNice, kSystem, kIdle, kIoWait, kIrq, kSoftIrq, kFields };
    std::array<std::int64_t, kFields> ticks{};
    fields >> cpu;
    for (std::int64_t& field : ticks) {
      fields >> field;
    }
    if (fields && cpu >= 0 && cpu < kMaxCpus) {
      busy[CpuId{cpu}] =
          tick * (ticks[kUser] + ticks[kNice] + ticks[kSystem] + ticks[kIrq] + ticks[kSoftIrq]);
    }
  }
  return busy;
}

std::optional<Duration> SystemFiles::steal_time() const {
  constexpr int kStealField = 8;
  std::ifstream stat(procfs / "stat");
  std::string heading;
  std::int64_t ticks = 0;
  stat >> heading;
  for (int field = 0; field < kStealField; ++field) {
    stat >> ticks;
  }
  return stat && heading == "cpu" ? std::optional(ticks * clock_tick()) : std::nullopt;
}

MemoryState SystemFiles::memory() const {
  const auto kibibytes = number_after(read_system_file(procfs / "meminfo"), "MemAvailable");
  MemoryState state{.available_bytes = kibibytes ? *kibibytes * 1024 : MemoryState::kUnknown,
                    .under_pressure = number_after(read_system_file(procfs / "pressure/memory"),
                                                   "some avg10=") >= kPressurePercent};
  for (const MemoryController& controller : kMemoryControllers) {
    for (const fs::path& cgroup : cgroup_directories(*this, controller.marker, controller.mount)) {
      state.available_bytes = std::min(state.available_bytes, room_in(cgroup, controller));
    }
  }
  return state;
}

// Without a quota these files say "max" and "-1", neither of which is an unsigned number.
bool SystemFiles::has_cpu_quota() const {
  const auto set_in = [&](std::string_view marker, std::string_view mount, std::string_view file) {
    return std::ranges::any_of(
        cgroup_directories(*this, marker, mount),
        [&](const fs::path& cgroup) { return read_number(cgroup / file).has_value(); });
  };
  return set_in("0::/", "fs/cgroup", "cpu.max") ||
         set_in(":cpu:/", "fs/cgroup/cpu", "cpu.cfs_quota_us") ||
         set_in(":cpu,cpuacct:/", "fs/cgroup/cpu", "cpu.cfs_quota_us");
}

bool SystemFiles::has_real_time_budget() const {
  return !read_system_file(sysfs / "fs/cgroup/cpu/cpu.rt_runtime_us").empty();
}

Advertised SystemFiles::advertised() const {
  Advertised told;
  const std::string name = cpu_name(read_system_file(procfs / "cpuinfo"));
  told.cpu_model = name.empty() ? "unknown" : name;
  for (const CpuId cpu : online_cpus()) {
    const auto note_lowest = [cpu](std::map<CpuId, CpuId>& lowest_of, const fs::path& list) {
      if (const std::vector<CpuId> cpus = parse_cpu_list(read_system_file(list)); !cpus.empty()) {
        lowest_of[cpu] = cpus.front();
      }
    };
    if (const auto llc = llc_folder(sysfs, cpu)) {
      told.llc_bytes[cpu] = read_number(*llc / "size").value_or(0) * 1024;
      note_lowest(told.llc_of, *llc / "shared_cpu_list");
    }
    note_lowest(told.core_of, sysfs / fmt::format("devices/system/cpu/cpu{}", number(cpu)) /
                                  "topology/thread_siblings_list");
  }
  return told;
}

}  // namespace cachex
