#pragma once

#include <optional>

#include "machine/linux/mapping.h"

namespace cachex {

// The kernel hands out first what was freed last, so after a confined program, the next one's
// ordinary pages would have the same few colors. The result holds those pages, as that vCPU gets
// them, for as long as it lives. It is empty if there is no memory to spare.
std::optional<Mapping> hold_last_freed_pages(CpuId cpu);

}  // namespace cachex
