#include <fmt/format.h>
#include <unistd.h>

#include "cli/placing_flags.h"
#include "config/quantities.h"
#include "os/futex.h"
#include "placement/launch.h"
#include "placement/program.h"
#include "placement/report.h"

namespace cachex {
namespace {

constexpr std::size_t kDefaultBudgetBytes = 1024 * kMiB;
constexpr double kDefaultPlacingShare = 0.05;

struct RunFlags : PlacingFlags {
  std::optional<std::size_t> memory;
  std::optional<std::filesystem::path> report;
  bool huge_pages = false;
};

ExitStatus check_program(const Launch& what) {
  if (what.program.empty()) {
    return complain(
        {Reason::kInput, fmt::format("there is no program \"{}\"", what.arguments.at(0)),
         "Check its name and PATH"},
        ExitStatus{kNotFound});
  }
  if (access(what.program.c_str(), X_OK) != 0 || is_directory(what.program)) {
    return complain(
        {Reason::kInput, what.program.string() + " is not executable", "Check its permissions"},
        ExitStatus{kCannotExecute});
  }
  return kDone;
}

// QEMU refuses -smbios for some kinds of guest, and beside a table that it is given whole.
bool takes_smbios(const std::string& name, const std::vector<std::string>& arguments) {
  return (name == "qemu-system-x86_64" || name == "qemu-kvm" || name == "kvm") &&
         std::ranges::adjacent_find(arguments, [](const auto& flag, const auto& value) {
           return flag.ends_with("-smbios") && value.find("file=") != std::string::npos;
         }) == arguments.end();
}

void explain(const SharedPlan& shared, std::span<const Color> colors, bool is_vm) {
  if (shared.naming.unshared && colors.size() < shared.classifier.settings().colors) {
    warn(fmt::format("other processes may number the colors differently: {}",
                     shared.naming.unshared->message()));
  }
  if (is_vm) {
    const auto llcs = SystemFiles{}.advertised().llc_bytes;
    SorterSettings sorter = shared.classifier.settings();
    // An L2 that does not always replace its oldest line, as on Zen 2, times as one way larger.
    if (std::cmp_equal(sysconf(_SC_LEVEL2_CACHE_ASSOC), sorter.l2_ways - 1)) {
      --sorter.l2_ways;
    }
    complain(guest_geometry(sorter, colors,
                            llcs.empty() ? std::nullopt : std::optional(llcs.begin()->second)));
  }
}

tl::expected<PlacementGoal, int> choose_goal(const RunFlags& flags, const ColorReadings& readings,
                                             const SharedPlan& shared, bool is_vm) {
  const std::size_t count = shared.classifier.settings().colors;
  const auto colors = flags.choose(readings, count, shared.naming.epoch);
  if (!colors) {
    return tl::unexpected<int>(complain(colors.error()));
  }
  explain(shared, *colors, is_vm);
  const Coverage hot = flags.huge_pages ? Coverage::kHotOnHugePages : Coverage::kHot;
  // A guest that colors its own pages counts on every frame.
  const std::size_t budget = flags.memory.value_or(is_vm ? SIZE_MAX : kDefaultBudgetBytes);
  return PlacementGoal{.colors = {colors->begin(), colors->end()},
                       .budget_pages = budget / kPageBytes,
                       .cpu_share = flags.placing_share.value_or(kDefaultPlacingShare),
                       .coverage = flags.colors || is_vm ? Coverage::kAll : hot,
                       .keeps_huge_pages = colors->size() == count && !is_vm,
                       .is_vm = is_vm,
                       .followed_metrics = flags.followed_metrics()};
}

ExitStatus run_colored(const RunFlags& flags, const std::vector<std::string>& arguments) {
  Launch what{.program = find_program(arguments.at(0)),
              .arguments = arguments,
              .report = flags.report,
              .uses_every_color = !flags.colors || flags.colors->kind == ColorChoice::Kind::kAll,
              .takes_smbios = false,
              .choose_goal = {},
              .began = steady_now()};
  if (const ExitStatus status = check_program(what); status != kDone) {
    return status;
  }
  const std::string name = what.program.filename();
  if (flags.huge_pages && is_qemu(name)) {
    return complain({Reason::kInput, "--huge-pages is not for QEMU, which asks for them itself",
                     "Start it without cachex run, unless the guest needs colors"});
  }
  what.takes_smbios = takes_smbios(name, arguments);
  const Result<ColorReadings> readings = flags.readings();
  if (!readings) {
    return complain(readings.error());
  }
  what.choose_goal = [&](const SharedPlan& shared) {
    return choose_goal(flags, *readings, shared, is_qemu(name));
  };
  const Result<int> status = launch(what);
  return status ? ExitStatus{*status} : complain(status.error());
}

}  // namespace

Action run_command(CLI::App& command) {
  const auto flags = std::make_shared<RunFlags>();
  const auto add = [&](const std::string& name, const std::string& type, const std::string& help,
                       const std::function<void(const std::string&)>& store) {
    return command.add_option_function<std::string>(name, store, help)->type_name(type);
  };
  add_placing_flags(command, *flags);
  command.get_option("--placing-cpu")->default_str("5%");
  command.add_flag("--huge-pages", flags->huge_pages, "Also make huge pages of the memory in use")
      ->excludes("--colors");
  add("--memory", "SIZE",
      "The most colored memory of each process. By default 1GiB; no limit for QEMU",
      [flags](const std::string& text) {
        const auto bytes = parse_size(text);
        flags->memory =
            bytes ? *bytes : throw CLI::ValidationError("--memory", bytes.error().message());
      });
  add("--report", "FILE", "Write what was placed, as JSON, when the program ends",
      [flags](const std::string& text) { flags->report = text; });
  const auto arguments = add_program_arguments(command);
  command.footer(
      "Without --colors, only hot memory is placed, balanced over all colors.\n"
      "Example: cachex run --colors 0-3 -- xz -9 backup.tar");
  return [flags, arguments] { return run_colored(*flags, arguments()); };
}

}  // namespace cachex
