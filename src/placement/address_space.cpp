#include "placement/address_space.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>

#include <array>
#include <fstream>
#include <sstream>

#include "os/system_files.h"

namespace cachex {
namespace {

// Bits of an entry of /proc/PID/pagemap.
constexpr std::uint64_t kPresent = 1ULL << 63U;
constexpr std::uint64_t kFileOrShared = 1ULL << 61U;
constexpr std::uint64_t kExclusive = 1ULL << 56U;
constexpr std::uint64_t kWatchedByUserfaultfd = 1ULL << 57U;

// The kernel's pm_scan_arg, from Linux 6.7. Debian 12's headers are older.
struct PageMapScan {
  std::uint64_t size, flags, start, end, walk_end, regions, most_regions, most_pages;
  std::uint64_t inverted, required, any_of, returned;
};
constexpr unsigned long kScanIoctl = _IOWR('f', 16, PageMapScan);
constexpr std::uint64_t kHugeCategory = 1U << 6U;

}  // namespace

std::vector<AddressRange> overlap(std::span<const AddressRange> some,
                                  std::span<const AddressRange> others) {
  std::vector<AddressRange> ranges;
  while (!some.empty() && !others.empty()) {
    const AddressRange both{std::max(some[0].start, others[0].start),
                            std::min(some[0].end, others[0].end)};
    if (both.start < both.end) {
      ranges.push_back(both);
    }
    auto& ends_first = some[0].end < others[0].end ? some : others;
    ends_first = ends_first.subspan(1);
  }
  return ranges;
}

std::vector<AddressRange> parse_private_mappings(const std::string& maps) {
  std::vector<AddressRange> ranges;
  std::istringstream lines(maps);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    AddressRange range{};
    char dash = 0;
    std::string access;
    if (fields >> std::hex >> range.start >> dash >> range.end >> access &&
        access.starts_with("rw") && access.ends_with('p') &&
        line.find("/anon_hugepage") == std::string::npos) {
      ranges.push_back(range);
    }
  }
  return ranges;
}

ProcessAddressSpace::ProcessAddressSpace(int process, bool may_have_huge_pages)
    : process_(process),
      may_have_huge_pages_(may_have_huge_pages),
      page_map_(open(fmt::format("/proc/{}/pagemap", process).c_str(), O_RDONLY | O_CLOEXEC)) {}

std::vector<AddressRange> ProcessAddressSpace::mappings() {
  return parse_private_mappings(read_system_file(fmt::format("/proc/{}/maps", process_)));
}

PageSet ProcessAddressSpace::own_pages(std::uintptr_t stretch) {
  std::array<std::uint64_t, kStretchPages> entries{};
  PageSet own;
  if (pread(page_map_.get(), entries.data(), sizeof(entries),
            static_cast<off_t>(stretch / kPageBytes * sizeof(entries[0]))) > 0) {
    for (std::size_t i = 0; i < kStretchPages; ++i) {
      own[i] = (entries[i] & (kPresent | kFileOrShared | kExclusive | kWatchedByUserfaultfd)) ==
               (kPresent | kExclusive);
    }
  }
  return own;
}

std::optional<bool> ProcessAddressSpace::scan_for_huge(std::uintptr_t stretch) {
  if (!may_have_huge_pages_) {
    return false;
  }
  std::array<std::uint64_t, 3> region{};
  PageMapScan scan{};
  scan.size = sizeof(scan);
  scan.start = stretch;
  scan.end = stretch + kPageBytes;
  scan.regions = reinterpret_cast<std::uintptr_t>(region.data());
  scan.most_regions = 1;
  scan.required = scan.returned = kHugeCategory;
  const int found = ioctl(page_map_.get(), kScanIoctl, &scan);
  return found >= 0 ? std::optional(found > 0) : std::nullopt;
}

bool ProcessAddressSpace::is_huge(std::uintptr_t stretch) {
  if (const std::optional<bool> found = scan_for_huge(stretch)) {
    return *found;
  }
  // An older kernel cannot say. Where huge pages are the default, the stretch is a huge page or
  // soon will be.
  static const bool is_default =
      read_system_file("/sys/kernel/mm/transparent_hugepage/enabled").starts_with("[always]");
  return is_default || made_huge_.contains(stretch);
}

std::size_t ProcessAddressSpace::resident_pages() {
  std::size_t mapped = 0;
  std::size_t resident = 0;
  std::size_t of_files = 0;
  std::ifstream(fmt::format("/proc/{}/statm", process_)) >> mapped >> resident >> of_files;
  return resident - std::min(resident, of_files);
}

bool ProcessAddressSpace::is_gone() const {
  std::uint64_t entry = 0;
  return pread(page_map_.get(), &entry, sizeof(entry), 0) <= 0;
}

}  // namespace cachex
