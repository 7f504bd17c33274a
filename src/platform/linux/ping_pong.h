#pragma once

#include "platform/linux/workers.h"
#include "platform/machine.h"

namespace cachex {

// Bounces cache lines between two vCPUs. Gives up after `patience` if they do not run together.
Transfer ping_pong(Workers& workers, CpuId first, CpuId second, Duration patience);

}  // namespace cachex
