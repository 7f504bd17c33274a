#pragma once

#include "config/settings.h"

namespace cachex {

// The log goes to standard error, one line for each event. Safe while other threads log.
void configure_logging(LogLevel level, LogFormat format);

}  // namespace cachex
