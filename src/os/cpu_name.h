#pragma once

#include <string>

namespace cachex {

// Returns the value of the first such field in the text of /proc/cpuinfo, or an empty one.
std::string cpuinfo_field(const std::string& cpuinfo, std::string_view key);

// An Arm CPU has no model name there, so it is named by its maker's and its core's numbers. The
// result is empty if the text has neither.
std::string cpu_name(const std::string& cpuinfo);

std::string without_margins(const std::string& text);

}  // namespace cachex
