// What sysfs and procfs say. A missing or malformed file is an absent answer, never an error.
#pragma once

#include <filesystem>
#include <string_view>

#include "platform/machine.h"

namespace cachex {

struct SystemFiles {
  std::filesystem::path sysfs = "/sys";
  std::filesystem::path procfs = "/proc";

  [[nodiscard]] std::vector<CpuId> online_cpus() const;
  [[nodiscard]] std::map<CpuId, Duration> busy_time() const;
  [[nodiscard]] MemoryState memory() const;
  [[nodiscard]] Advertised advertised() const;
};

// The number after `key` at the start of a line. It does not allocate.
std::optional<std::uint64_t> number_after(std::string_view text, std::string_view key);

// The kernel's format, as in "0-3,8". Empty if malformed.
std::vector<CpuId> parse_cpu_list(const std::string& text);

}  // namespace cachex
