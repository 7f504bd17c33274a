#pragma once

#include "config/settings.h"
#include "export/listener.h"
#include "platform/linux/system_files.h"

namespace cachex {

struct AgentOptions {
  ListenAddress listen_address;
  SystemFiles files;
};

// Measures and serves until SIGTERM or SIGINT. A failing probe does not end it.
Result<> run_agent(const AgentOptions& options);

}  // namespace cachex
