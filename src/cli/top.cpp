#include "terminal/top.h"

#include <spdlog/spdlog.h>

#include "cli/command.h"

namespace cachex {

Action top_command(CLI::App& command) {
  struct Flags {
    bool once = false;
    bool measure = false;
    std::string agent = "127.0.0.1:10197";
    Duration duration = std::chrono::seconds(10);
    SystemFiles files;
  };
  const auto flags = std::make_shared<Flags>();
  CLI::Option* once = command.add_flag("--once", flags->once, "Print the screen as plain text");
  CLI::Option* agent = command.add_option("--agent", flags->agent, "The agent whose data to show")
                           ->type_name("URL")
                           ->capture_default_str();
  command.add_flag("--measure", flags->measure, "Measure, even if an agent runs")->excludes(agent);
  add_duration_option(command, flags->duration, std::chrono::seconds(1), std::chrono::hours(1),
                      "How long --once measures without an agent")
      ->default_str("10s")
      ->needs(once);
  add_path_options(command, flags->files);
  return [flags] {
    // The screen says all that the agent's log would.
    spdlog::set_level(spdlog::level::off);
    const terminal::TopOptions options = {
        flags->measure ? std::nullopt : std::optional(flags->agent), flags->files};
    if (!flags->once) {
      const Result<> ran = terminal::run_top(options);
      return ran ? kDone : complain(ran.error());
    }
    const auto screen = terminal::top_once(options, flags->duration);
    if (!screen) {
      return complain(screen.error());
    }
    return print_result(screen->text) == kDone && screen->has_reading ? kDone : kFailed;
  };
}

}  // namespace cachex
