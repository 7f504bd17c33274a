#pragma once

#include "platform/linux/idle_witness.h"
#include "platform/linux/workers.h"
#include "platform/window.h"

namespace cachex {

// Carries out a WindowPlan on the real vCPUs, and says whether anything got in its way.
WindowResult run_window(Workers& workers, IdleWitness& witness, const WindowPlan& plan);

}  // namespace cachex
