#include "profile/advisor.h"

#include <fmt/format.h>

#include "placement/program.h"
#include "plan/shell_lines.h"
#include "profile/background_scan.h"
#include "profile/ballast.h"
#include "profile/contest.h"
#include "profile/timed_run.h"

namespace cachex {
namespace {

using Words = std::vector<std::string>;
using TimeSetup = std::function<Result<TimedRun>(std::size_t setup)>;

constexpr std::size_t kFewestRounds = 3;
constexpr std::size_t kRoundsPerRepeat = 4;

Words joined(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Without flags, the command is left as it is.
Words under_cachex(const std::string& cachex, const std::optional<Words>& flags,
                   const Words& command) {
  return flags ? joined(joined({cachex, "run"}, *flags), joined({"--"}, command)) : command;
}

Result<TimedRun> time_under(const std::optional<Words>& flags, const Words& command,
                            std::optional<CpuId> cpu) {
  return flags ? time_colored(command, cpu, *flags) : time_ordinary(command, cpu);
}

// Each round starts with another setup, so that drift falls on all alike.
Result<std::string> hold_contest(const std::vector<Setup>& setups, const TimeSetup& time,
                                 std::size_t repeat, const ProfileProgress& progress) {
  std::vector<std::vector<Duration>> times(setups.size());
  for (std::size_t round = 1;; ++round) {
    for (std::size_t step = 0; step < setups.size(); ++step) {
      const std::size_t setup = (round + step) % setups.size();
      progress(fmt::format("Round {} of at most {}, with {}", round, kRoundsPerRepeat * repeat,
                           setups[setup].name));
      const Result<TimedRun> run = time(setup);
      CACHEX_TRY(run);
      times[setup].push_back(run->time + run->startup);
    }
    if (round >= kFewestRounds) {
      const ContestResult result = judge_contest(times);
      if (result.is_sure || round == kRoundsPerRepeat * repeat) {
        return contest_text(setups, result);
      }
    }
  }
}

}  // namespace

Result<std::string> advise_on_pages(const ProfileRequest& request,
                                    const ProfileProgress& progress) {
  const Words given = request.run.flags();
  const std::array<std::optional<Words>, 3> flags = {std::nullopt, given,
                                                     joined(given, {"--huge-pages"})};
  std::vector<Setup> setups;
  for (const char* name : {"ordinary pages", "balanced pages", "huge pages"}) {
    setups.push_back(
        {name, shell_line(under_cachex("cachex", flags.at(setups.size()), request.command))});
  }
  // QEMU asks for huge pages itself, and cachex run refuses to.
  if (is_qemu(find_program(request.command.at(0)).filename().string())) {
    setups.pop_back();
  }
  const auto time = [&](std::size_t setup) {
    return time_under(flags.at(setup), request.command, std::nullopt);
  };
  return hold_contest(setups, time, request.repeat, progress);
}

Result<std::string> advise_beside(const ProfileRequest& request, const std::string& scan,
                                  const ProfileProgress& progress) {
  const CpuId cpu = last_allowed_cpu();
  const Result<std::size_t> colors = warm_up(request, progress);
  CACHEX_TRY(colors);
  // Every frame of the scan's color costs a search through all the others.
  const Words confining = {"--colors", "0", "--placing-cpu", "100%"};
  const Words others = joined(request.run.flags(), {"--colors", fmt::format("1-{}", *colors - 1)});
  const std::array<std::optional<Words>, 3> scans_flags = {std::nullopt, confining, confining};
  const std::array<std::optional<Words>, 3> own_flags = {std::nullopt, std::nullopt, others};
  const Words scan_words = {"sh", "-c", scan};
  const Words pin = {"taskset", "-c", fmt::to_string(number(cpu))};
  std::vector<Setup> setups;
  for (const char* name : {"the scan unconfined", "the scan on one color",
                           "the scan on one color and the command on the others"}) {
    const std::size_t i = setups.size();
    setups.push_back(
        {name,
         fmt::format(
             "{} &\n{}",
             shell_line(joined(pin, under_cachex("cachex", scans_flags.at(i), scan_words))),
             shell_line(joined(pin, under_cachex("cachex", own_flags.at(i), request.command))))});
  }
  const auto time = [&](std::size_t setup) -> Result<TimedRun> {
    const auto ballast = setup == 0 ? hold_last_freed_pages(cpu) : std::nullopt;
    const BackgroundScan running(
        under_cachex(fmt::format("/proc/{}/exe", getpid()), scans_flags.at(setup), scan_words),
        cpu);
    if (scans_flags.at(setup)) {
      running.await_placing();
    }
    Result<TimedRun> run = time_under(own_flags.at(setup), request.command, cpu);
    if (const std::optional<int> status = running.failure()) {
      return fail(Reason::kSystem, fmt::format("the scan ended with status {}", *status),
                  "It must succeed each time, with no input. Try it alone");
    }
    return run;
  };
  return hold_contest(setups, time, request.repeat, progress);
}

}  // namespace cachex
