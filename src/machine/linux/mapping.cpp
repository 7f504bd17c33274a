#include "machine/linux/mapping.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <set>

namespace cachex {

Result<Mapping> Mapping::create(std::size_t count, int protection, int fd) {
  const std::size_t bytes = count * kPageBytes;
  const int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
  void* start = mmap(nullptr, bytes, protection, flags, fd, 0);
  if (start == MAP_FAILED) {
    return fail(Reason::kMemory,
                fmt::format("cannot map {} KiB more: {}", bytes / 1024, errno_text(errno)),
                "Free some memory, or raise the limit on address space (ulimit -v)");
  }
  // Errors do not matter: each advice fails only on a kernel that lacks what it turns off.
  for (const int advice : {MADV_NOHUGEPAGE, MADV_UNMERGEABLE, MADV_DONTFORK, MADV_DONTDUMP}) {
    madvise(start, bytes, advice);
  }
  return Mapping(start, bytes);
}

std::vector<Page> Mapping::pages() const {
  std::vector<Page> pages;
  for (std::size_t offset = 0; offset < start_.get_deleter().bytes; offset += kPageBytes) {
    pages.push_back(Page{reinterpret_cast<std::uintptr_t>(start_.get()) + offset});
  }
  return pages;
}

void Mapping::discard_except(Pages keep, int advice) const {
  const std::set<Page> kept(keep.begin(), keep.end());
  std::vector<Page> unwanted = pages();
  std::erase_if(unwanted, [&](Page page) { return kept.contains(page); });
  const auto kernels_page = static_cast<std::uintptr_t>(getpagesize());
  for (const iovec& run : runs_of(unwanted)) {
    // One of the kernel's pages may hold several of ours, and stays if any of them does.
    const auto start = reinterpret_cast<std::uintptr_t>(run.iov_base);
    const std::uintptr_t first = (start + kernels_page - 1) / kernels_page * kernels_page;
    const std::uintptr_t end = (start + run.iov_len) / kernels_page * kernels_page;
    if (first < end) {
      madvise(reinterpret_cast<void*>(first), end - first, advice);
    }
  }
}

std::vector<iovec> runs_of(Pages pages) {
  std::vector<Page> ascending(pages.begin(), pages.end());
  std::ranges::sort(ascending);
  std::vector<iovec> runs;
  for (const Page page : ascending) {
    auto* start = reinterpret_cast<std::byte*>(page);
    if (runs.empty() ||
        static_cast<std::byte*>(runs.back().iov_base) + runs.back().iov_len != start) {
      runs.push_back({start, 0});
    }
    runs.back().iov_len += kPageBytes;
  }
  return runs;
}

}  // namespace cachex
