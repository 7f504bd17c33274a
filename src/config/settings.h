// The agent's configuration as a checked value. docs/examples/cachex.yaml explains each field.
#pragma once

#include <filesystem>

#include "contention/ledger.h"

namespace cachex {

struct ProbeSettings {
  bool enabled = true;
  Duration interval = std::chrono::seconds(1);
  PauseSettings pauses;
  Duration rebuild_interval = std::chrono::hours(1);
  std::vector<CpuId> cpus;  // empty for all
  std::size_t memory_limit = 256 * kMiB;
  Smoothing smoothing;

  bool operator==(const ProbeSettings&) const = default;
};

struct PolicySettings {
  bool enabled = false;
  bool dry_run = false;

  bool operator==(const PolicySettings&) const = default;
};

enum class LogLevel { kDebug, kInfo, kWarn, kError };
enum class LogFormat { kText, kJson };
inline const std::vector<std::string> kLogLevelNames = {"debug", "info", "warn", "error"};
inline const std::vector<std::string> kLogFormatNames = {"text", "json"};

struct Settings {
  ProbeSettings probe;
  bool per_color_metrics = true;
  LogLevel log_level = LogLevel::kInfo;
  LogFormat log_format = LogFormat::kText;
  bool bpf_enabled = false;
  std::string bpf_pin_path = "/sys/fs/bpf/cachex";
  PolicySettings scheduler;
  PolicySettings page_cache;
  std::size_t page_cache_pool_size = 256 * kMiB;

  bool operator==(const Settings&) const = default;

  [[nodiscard]] bool wants_bpf_maps() const {
    return bpf_enabled || scheduler.enabled || page_cache.enabled;
  }
};

// The error names the file, the line and the cause.
tl::expected<Settings, std::string> load_settings(const std::filesystem::path& path);

// Every option, as YAML that load_settings reads back.
std::string to_yaml(const Settings& settings);

// What the settings turn on that this release cannot do, a sentence each.
std::vector<std::string> unavailable_features(const Settings& settings);

}  // namespace cachex
