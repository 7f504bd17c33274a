#include "profile/profile.h"

#include <sstream>

#include "base/cpu_list.h"
#include "cli/command.h"
#include "cli/progress_line.h"
#include "machine/arch/sizes.h"
#include "profile/advisor.h"
#include "profile/profile_entry.h"

namespace cachex {
namespace {

struct ProfileFlags : ProfileRequest {
  std::string name;
  std::optional<std::string> beside;
  bool no_curve = false;
};

std::string as_comments(const std::string& text) {
  std::string comments;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    comments += "# " + line + '\n';
  }
  return comments;
}

// Returns what is for standard output.
Result<std::string> advise_and_profile(const ProfileFlags& flags, ProgressLine& line) {
  if (!kIsX86) {
    return fail(Reason::kUnsupported, kColorsNeedX86);
  }
  const ProfileProgress progress = [&](const std::string& step) { line.show(step); };
  if (flags.beside) {
    return advise_beside(flags, *flags.beside, progress);
  }
  const Result<std::size_t> colors = warm_up(flags, progress);
  CACHEX_TRY(colors);
  const auto counts = counts_to_try(flags, *colors);
  CACHEX_TRY(counts);
  Result<std::string> advice = advise_on_pages(flags, progress);
  if (!advice || flags.no_curve) {
    return advice;
  }
  // The curve takes far longer, and most users need only this.
  line.clear();
  std::fputs((*advice + "\nNext is the curve for cachex plan, which --no-curve skips.\n").c_str(),
             stderr);
  const auto runs = time_in_rounds(flags, *colors, *counts, progress);
  CACHEX_TRY(runs);
  line.clear();
  const Profile profile = summarize(*runs);
  const std::string curve = draw_profile(profile);
  if (isatty(STDOUT_FILENO) == 0 && isatty(STDERR_FILENO) != 0) {
    std::fputs((curve + *advice).c_str(), stderr);
  }
  return curve + task_entry(flags.name, flags.command, profile, flags.run) + as_comments(*advice);
}

ExitStatus profile_and_print(ProfileFlags flags) {
  std::vector<std::string> words = flags.command;
  words.push_back(flags.beside.value_or(""));
  for (const std::string& word : words) {
    if (const auto fault = fault_in_argument(word)) {
      return complain(*fault, kWrongInput);
    }
  }
  if (flags.name.empty()) {
    flags.name = std::filesystem::path(flags.command.at(0)).filename();
  }
  if (const auto fault = fault_in_name(flags.name)) {
    return complain({Reason::kInput, *fault, "Choose another with --name"});
  }
  ProgressLine line;
  const Result<std::string> text = advise_and_profile(flags, line);
  line.clear();
  return text ? print_result(*text) : complain(text.error());
}

}  // namespace

Action profile_command(CLI::App& command) {
  const auto flags = std::make_shared<ProfileFlags>();
  command.add_option("--name", flags->name, "The task's name. By default the program's")
      ->type_name("NAME");
  command
      .add_option("--repeat", flags->repeat,
                  "Rounds for the curve, from 3 to 1000. The advice takes up to four times as many")
      ->type_name("N")
      ->check(CLI::Range(3, 1000).description(""))
      ->capture_default_str();
  command
      .add_option("--counts", flags->counts,
                  "The numbers of colors to try besides 1. By default all")
      ->type_name("LIST")
      ->check([](const std::string& text) {
        const std::vector<CpuId> counts = parse_cpu_list(text);
        return counts.empty() || counts[0] == CpuId{0} ? "expected numbers from 1, such as 2-4,8,16"
                                                       : "";
      });
  command.add_flag("--no-curve", flags->no_curve, "Give only the advice, and no task for a plan")
      ->excludes("--counts", "--name");
  command
      .add_option(
          "--beside", flags->beside,
          "Only find out whether confining this scan, on the command's vCPU, helps the command")
      ->type_name("'SHELL LINE'")
      ->excludes("--counts", "--name");
  command.add_option("--memory", flags->run.memory, "As for cachex run")->type_name("SIZE");
  command.add_option("--placing-cpu", flags->run.placing_cpu, "As for cachex run")
      ->type_name("PERCENT");
  const auto words = add_program_arguments(command);
  command.footer(
      "The command runs many times, with no input and its output discarded.\n"
      "Example: cachex profile -- xz -c sample.tar >> plan.yaml");
  return [flags, words] {
    flags->command = words();
    return profile_and_print(*flags);
  };
}

}  // namespace cachex
