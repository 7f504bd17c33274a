#include "profile/ballast.h"

#include "os/affinity.h"
#include "os/system_files.h"

namespace cachex {

std::optional<Mapping> hold_last_freed_pages(CpuId cpu) {
  constexpr std::size_t kMostBytes = 512 * kMiB;
  const std::size_t pages =
      std::min(kMostBytes, SystemFiles{}.memory().available_bytes / 4) / kPageBytes;
  Result<Mapping> mapping = Mapping::create(pages, PROT_READ | PROT_WRITE);
  if (!mapping) {
    return std::nullopt;
  }
  void* start = reinterpret_cast<void*>(mapping->pages().front());
  const Affinity everywhere = Affinity::of_process();
  Affinity(just(cpu)).apply(0);
  madvise(start, pages * kPageBytes, MADV_POPULATE_WRITE);
  everywhere.apply(0);
  // The kernel may take them back, so the command has as much memory as without them.
  madvise(start, pages * kPageBytes, MADV_FREE);
  return std::move(*mapping);
}

}  // namespace cachex
