#include <fcntl.h>
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <sstream>

#include "cli/command.h"
#include "os/http_client.h"
#include "policy/cpuset/cpuset_guard.h"
#include "report/version.h"
#include "web/web_process.h"

namespace cachex {
namespace {

struct Command {
  const char* name;
  const char* summary;
  Action (*declare)(CLI::App&);
};

constexpr std::array kCommands = {
    Command{"agent", "Measure continuously and serve the readings to Prometheus", agent_command},
    Command{"probe", "Measure once and explain the result", probe_command},
    Command{"top", "Show live how much slower the host makes this VM, and which job evicts",
            top_command},
    Command{"why", "Say whether the host explains a slow command or service", why_command},
    Command{"compare", "Rank recordings of cachex probe by their slowdown", compare_command},
    Command{"doctor", "Say what works on this machine, what does not, and the remedy",
            doctor_command},
    Command{"check-config", "Validate a configuration file and print the effective settings",
            check_config_command},
    Command{"cleanup", "Undo cpusets, and remove the pinned maps, the module and the palette",
            cleanup_command},
    Command{"profile", "Find out whether balanced, huge or confined pages make a command faster",
            profile_command},
    Command{"plan", "Divide page colors among tasks and VMs", plan_command},
    Command{"stress", "Load the cache for a while, to check the probe or try dashboards",
            stress_command},
    Command{"run", "Run a program on memory of balanced or chosen page colors", run_command},
    Command{"recolor", "Move a program that is under cachex run to other colors", recolor_command},
    Command{kWebProcessCommand, "", web_process_command},
    Command{kCpusetGuardCommand, "", cpuset_guard_command},
};

// A write beyond `ulimit -f` then fails with EFBIG, where it would kill us without a word. Unlike
// SIG_IGN, a handler does not outlive exec, so programs that we start get what we were given.
void survive_file_size_limit() {
  if (std::signal(SIGXFSZ, [](int) {}) == SIG_IGN) {
    std::signal(SIGXFSZ, SIG_IGN);
  }
}

// A system file that cannot be opened reads as empty, and would be blamed on the machine.
void require_spare_descriptors() {
  std::array<FileDescriptor, 3> spare;
  for (FileDescriptor& one : spare) {
    one = FileDescriptor(open("/", O_PATH | O_CLOEXEC));
    if (!one && errno == EMFILE) {
      throw std::system_error(errno, std::generic_category(), "cannot start");
    }
  }
}

int run(int argc, char** argv) {
  CLI::App app("Measures, from inside a VM, how much slower its host makes it, and why.", "cachex");
  app.set_version_flag("--version", fmt::format("cachex {}", kVersion));
  app.require_subcommand(0, 1);
  std::map<CLI::App*, Action> actions;
  for (const Command& command : kCommands) {
    CLI::App* parser = app.add_subcommand(command.name, command.summary);
    parser->set_version_flag("--version", app.version());
    actions[parser] = command.declare(*parser);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    return print_result(text.str());
  } catch (const CLI::ParseError& error) {
    const auto given = app.get_subcommands();
    return complain(fmt::format("{}\nSee cachex {}--help.", without_password(error.what()),
                                given.empty() ? "" : given[0]->get_name() + " "),
                    kWrongInput);
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return kWrongInput;
  }
  // `cachex run` can always fall back to ordinary pages, and the web process opens no file.
  if (!app.got_subcommand("run") && !app.got_subcommand(kWebProcessCommand)) {
    require_spare_descriptors();
  }
  return actions.at(app.get_subcommands().front())();
}

}  // namespace
}  // namespace cachex

int main(int argc, char** argv) {
  cachex::survive_file_size_limit();
  try {
    return cachex::run(argc, argv);
  } catch (const std::bad_alloc&) {
    return cachex::complain({cachex::Reason::kMemory, "out of memory",
                             "Free some, or raise the limit on address space (ulimit -v)"});
  } catch (const std::system_error& error) {
    return cachex::complain(
        {cachex::Reason::kSystem, error.what(), cachex::limit_remedy(error.code().value())});
  } catch (const std::exception& error) {
    return cachex::complain(error.what());
  }
}
