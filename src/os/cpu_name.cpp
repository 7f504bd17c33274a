#include "os/cpu_name.h"

#include <fmt/format.h>

#include <map>
#include <sstream>

namespace cachex {

std::string without_margins(const std::string& text) {
  constexpr const char* kBlanks = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kBlanks);
  return first == std::string::npos
             ? ""
             : text.substr(first, text.find_last_not_of(kBlanks) - first + 1);
}

// The whole key must match, since "model" also begins "model name".
std::string cpuinfo_field(const std::string& cpuinfo, std::string_view key) {
  std::istringstream lines(cpuinfo);
  for (std::string line; std::getline(lines, line);) {
    const std::size_t colon = line.find(':');
    if (colon != std::string::npos && without_margins(line.substr(0, colon)) == key) {
      return without_margins(line.substr(colon + 1));
    }
  }
  return "";
}

std::string cpu_name(const std::string& cpuinfo) {
  static const std::map<std::string, std::string> kArmCores = {
      {"0x41 0xd0c", "Neoverse N1"},      {"0x41 0xd40", "Neoverse V1"},
      {"0x41 0xd49", "Neoverse N2"},      {"0x41 0xd4f", "Neoverse V2"},
      {"0x41 0xd84", "Neoverse V3"},      {"0x41 0xd8e", "Neoverse N3"},
      {"0x6d 0xd49", "Azure Cobalt 100"}, {"0xc0 0xac3", "AmpereOne"},
      {"0xc0 0xac4", "AmpereOne A"}};
  const std::string maker = cpuinfo_field(cpuinfo, "CPU implementer");
  if (maker.empty()) {
    return cpuinfo_field(cpuinfo, "model name");
  }
  const std::string numbers = fmt::format("{} {}", maker, cpuinfo_field(cpuinfo, "CPU part"));
  return kArmCores.contains(numbers) ? kArmCores.at(numbers) : "Arm " + numbers;
}

}  // namespace cachex
