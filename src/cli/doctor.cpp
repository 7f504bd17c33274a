#include "agent/doctor.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "cli/command.h"
#include "machine/linux/linux_machine.h"

namespace cachex {
namespace {

std::string_view name(Finding::Status status) {
  constexpr std::array<std::string_view, 3> kNames = {"ok", "limited", "fail"};
  return kNames.at(static_cast<std::size_t>(status));
}

std::string as_text(const std::vector<Finding>& findings, bool works) {
  std::string text;
  for (const Finding& finding : findings) {
    text += fmt::format("{:<8} {:<16} {}\n", name(finding.status), finding.check, finding.detail);
    if (!finding.remedy.empty()) {
      text += fmt::format("{:<25} Remedy: {}\n", "", finding.remedy);
    }
  }
  return text + fmt::format("\nMonitoring {} here. It needs none of bpf, sched_ext and module.\n",
                            works ? "works" : "does not work");
}

std::string as_json(const std::vector<Finding>& findings, bool works) {
  using Json = nlohmann::ordered_json;
  Json report = {{"monitoring_works", works}};
  for (const Finding& finding : findings) {
    report["checks"].push_back(
        {{"check", finding.check},
         {"status", name(finding.status)},
         {"detail", finding.detail},
         {"remedy", finding.remedy.empty() ? Json() : Json(finding.remedy)}});
  }
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace

Action doctor_command(CLI::App& command) {
  struct Flags {
    bool json = false;
    SystemFiles files;
  };
  const auto flags = std::make_shared<Flags>();
  command.add_flag("--json", flags->json, "Print JSON, for scripts");
  add_path_options(command, flags->files);
  return [flags] {
    // The report says all that the sensors would log, and must be alone on standard output.
    spdlog::set_level(spdlog::level::off);
    LinuxMachine machine(flags->files);
    const std::vector<Finding> findings =
        examine(machine, detect_features(flags->files), Random::unpredictable());
    const bool works = std::ranges::count(findings, Finding::Status::kFail, &Finding::status) == 0;
    const ExitStatus printed =
        print_result(flags->json ? as_json(findings, works) : as_text(findings, works));
    return works ? printed : kFailed;
  };
}

}  // namespace cachex
