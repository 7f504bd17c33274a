#include "cli/command.h"

#include <fmt/format.h>

#include "config/quantities.h"

namespace cachex {

CLI::Option* add_duration_option(CLI::App& command, Duration& value, Duration shortest,
                                 Duration longest, const std::string& help) {
  const std::string range =
      fmt::format("from {} to {}", format_duration(shortest), format_duration(longest));
  const auto store = [=, &value](const std::string& text) {
    const auto parsed = parse_duration(text);
    if (!parsed) {
      throw CLI::ValidationError("--duration", parsed.error());
    }
    if (*parsed < shortest || *parsed > longest) {
      throw CLI::ValidationError("--duration",
                                 fmt::format("{} is out of range: choose {}", text, range));
    }
    value = *parsed;
  };
  return command.add_option_function<std::string>("--duration", store, help + ", " + range)
      ->type_name("DURATION");
}

void add_path_options(CLI::App& command, SystemFiles& files) {
  command.add_option("--path.sysfs", files.sysfs, "Where sysfs is mounted")
      ->type_name("DIR")
      ->default_str("/sys")
      ->check(CLI::ExistingDirectory.description(""));
  command.add_option("--path.procfs", files.procfs, "Where procfs is mounted")
      ->type_name("DIR")
      ->default_str("/proc")
      ->check(CLI::ExistingDirectory.description(""));
}

ExitStatus complain(std::string_view message, ExitStatus status) {
  fmt::print(stderr, "cachex: {}\n", message);
  return status;
}

ExitStatus print_result(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    return complain("cannot write the result: " + errno_text(errno));
  }
  return kDone;
}

}  // namespace cachex
