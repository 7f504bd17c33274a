#pragma once

#include <string>

#include "export/web_security.h"

namespace cachex {

// Rendered ahead, so that a request never waits for the probe.
struct Site {
  struct Pages {
    std::string metrics;
    std::string status;
  };
  Pages fresh;
  Pages expired;  // with no reading: served after `expires`, should no newer site have come
  Instant expires{};
};

struct WebSettings {
  std::string telemetry_path = "/metrics";
  WebSecurity security;
};

}  // namespace cachex
