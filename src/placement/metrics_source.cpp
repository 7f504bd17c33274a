#include "placement/metrics_source.h"

#include <fmt/format.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "os/http_client.h"

namespace cachex {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostMetricsBytes = 16 * kMiB;
constexpr Duration kAnswerLimit = 5s;
constexpr int kSecondsToWait = 60;

bool is_url(const std::string& source) { return source.find("://") != std::string::npos; }

Result<std::string> read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (std::array<char, 65536> part{}; file && text.size() <= kMostMetricsBytes;) {
    text.append(part.data(), file.read(part.data(), part.size()).gcount());
  }
  if (!file.eof()) {
    return fail(Reason::kSystem, file ? "it has more than 16 MiB" : errno_text(errno));
  }
  return text;
}

Result<std::string> read_url(std::string url) {
  const std::size_t path = std::min(url.find('/', url.find("://") + 3), url.size());
  if (url.size() - path <= 1) {
    url.replace(path, 1, "/metrics");
  }
  return http_get(url, kMostMetricsBytes, kAnswerLimit);
}

}  // namespace

Result<ColorReadings> read_color_readings_once(const std::string& source) {
  const Result<std::string> metrics = is_url(source) ? read_url(source) : read_file(source);
  if (!metrics) {
    return fail(Reason::kSystem,
                fmt::format("cannot get the agent's readings from {}: {}", without_password(source),
                            metrics.error().message()),
                "Start cachex agent, or give its URL with --metrics; for a private CA, use "
                "--metrics <(curl ...)");
  }
  return parse_color_readings(*metrics, std::chrono::system_clock::now().time_since_epoch());
}

std::string lasting_source(const std::string& source) {
  if (is_url(source)) {
    return source;
  }
  std::error_code ignored;
  return std::filesystem::is_regular_file(source, ignored)
             ? std::filesystem::canonical(source, ignored).string()
             : "";
}

Result<ColorReadings> read_color_readings(const std::string& source,
                                          const std::function<void()>& on_wait) {
  for (int waited = 0;; ++waited) {
    Result<ColorReadings> readings = read_color_readings_once(source);
    if (readings || readings.error().reason != Reason::kDisturbed || !is_url(source) ||
        waited == kSecondsToWait) {
      return readings;
    }
    if (waited == 0) {
      on_wait();
    }
    std::this_thread::sleep_for(1s);
  }
}

}  // namespace cachex
