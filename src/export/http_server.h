#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "platform/linux/file_descriptor.h"
#include "platform/result.h"
#include "platform/units.h"

struct MHD_Daemon;

namespace cachex {

// Rendered ahead, so that a scrape never waits for the probe.
struct Site {
  std::string metrics;
  // Served after `expires`, should no newer site have come.
  std::string expired_metrics;
  Instant expires{};
};

class HttpServer {
 public:
  static Result<std::unique_ptr<HttpServer>> start(FileDescriptor listener, Site site);
  ~HttpServer();

  void show(Site site);
  [[nodiscard]] std::string metrics() const;

 private:
  HttpServer() = default;

  mutable std::mutex mutex_;
  Site site_;
  MHD_Daemon* daemon_ = nullptr;
};

}  // namespace cachex
