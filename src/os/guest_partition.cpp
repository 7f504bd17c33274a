#include "os/guest_partition.h"

#include <fmt/format.h>

#include <sstream>

namespace cachex {
namespace {

// A whole string reads "io.cachex.partition:4 5 6 7 of 16". QEMU's options give commas a meaning.
constexpr std::string_view kPartitionPrefix = "io.cachex.partition:";

}  // namespace

std::string smbios_option(const GuestPartition& partition) {
  return fmt::format("type=11,value={}{} of {}", kPartitionPrefix, fmt::join(partition.colors, " "),
                     partition.host_colors);
}

std::optional<GuestPartition> find_guest_partition(std::string_view smbios_table) {
  const std::size_t start = smbios_table.find(kPartitionPrefix);
  if (start == std::string_view::npos) {
    return std::nullopt;
  }
  const std::string_view rest = smbios_table.substr(start + kPartitionPrefix.size());
  std::istringstream words{std::string(rest.substr(0, rest.find('\0')))};
  GuestPartition partition{{std::istream_iterator<Color>(words), {}}};
  words.clear();
  std::string of;
  words >> of >> partition.host_colors;
  const bool is_valid =
      of == "of" && partition.host_colors <= kMaxColors && !partition.colors.empty() &&
      partition.colors.back() < partition.host_colors &&
      std::ranges::adjacent_find(partition.colors, std::greater_equal{}) == partition.colors.end();
  return is_valid ? std::optional(partition) : std::nullopt;
}

}  // namespace cachex
