#pragma once

#include <functional>

#include "placement/color_readings.h"

namespace cachex {

inline constexpr std::string_view kDefaultMetricsSource = "http://127.0.0.1:10197/metrics";

// Reads the agent's metrics from a URL, a file or a pipe. An agent that has yet to measure some
// color is asked again for up to a minute, and `on_wait` is called once before that.
Result<ColorReadings> read_color_readings(const std::string& source,
                                          const std::function<void()>& on_wait);
Result<ColorReadings> read_color_readings_once(const std::string& source);

// Returns a name by which another process can read the source later. A pipe has none.
std::string lasting_source(const std::string& source);

}  // namespace cachex
