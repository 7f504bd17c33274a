#include <fmt/format.h>

#include <thread>

#include "cli/placing_flags.h"
#include "cli/progress_line.h"
#include "os/futex.h"
#include "placement/running_program.h"

namespace cachex {
namespace {

struct RecolorFlags : PlacingFlags {
  int process = 0;
};

Result<RecolorRequest> request_for(const RecolorFlags& flags, std::span<const Color> colors) {
  RecolorRequest request{};
  for (const Color color : colors) {
    request.colors |= std::uint64_t{1} << color;
  }
  request.cpu_share = flags.placing_share.value_or(0);
  const std::string source = flags.followed_metrics();
  if (source.size() >= request.followed_metrics.size()) {
    return fail(Reason::kInput, fmt::format("--metrics has more than {} characters",
                                            request.followed_metrics.size() - 1));
  }
  std::ranges::copy(source, request.followed_metrics.begin());
  return request;
}

std::string share_moved(const PlacingProgress& progress) {
  // It is rounded down, so that 100 % means every page.
  const std::uint64_t resident = std::max(progress.resident, progress.placed);
  return fmt::format("{:.1f} % of {:.1f} MiB",
                     ratio<std::uint64_t>(1000 * progress.placed / resident, 10),
                     ratio<std::uint64_t>(resident * kPageBytes, kMiB));
}

// Returns once all pages have had their turn, or the program has stopped taking turns.
Result<PlacingProgress> await_pages(const RunningProgram& program, std::uint64_t goal) {
  using namespace std::chrono_literals;
  ProgressLine line;
  PlacingProgress last = program.progress();
  Instant last_turn = steady_now();
  for (Instant shown = last_turn; !last.is_done && steady_now() - last_turn < 2s;) {
    std::this_thread::sleep_for(5ms);
    const PlacingProgress now = program.progress();
    last_turn = now.turns == last.turns ? last_turn : steady_now();
    last = now;
    if (steady_now() - shown > 2s && now.resident > 0) {
      line.show("Moved " + share_moved(now) + ". That goes on if you interrupt this");
      shown = steady_now();
    }
  }
  line.clear();
  if (last.goal != goal) {
    return fail(Reason::kSystem, "the program has been given other colors meanwhile");
  }
  if (!last.is_done && program.has_ended()) {
    return fail(Reason::kSystem, "the program has ended meanwhile");
  }
  return last;
}

std::string outcome_text(const PlacingProgress& progress, std::span<const Color> colors) {
  const std::string where =
      fmt::format("color{} {}", colors.size() == 1 ? "" : "s", format_colors(colors));
  if (progress.resident == 0) {
    return fmt::format("The program is idle. Its pages move to {} when it runs.\n", where);
  }
  std::string text = fmt::format("{} are on {}.", share_moved(progress), where);
  if (!progress.is_done) {
    text += " The program is idle, or a part of it. The rest moves when that runs.";
  } else if (100 * progress.placed < 99 * progress.resident) {
    text += 2 * progress.refused > progress.resident - progress.placed
                ? " The kernel would not move the rest, as when it is pinned for a device."
                : " The rest is new, shared with a child, beyond --memory, or found no free frame.";
  }
  return text + '\n';
}

Result<std::string> recolor(const RecolorFlags& flags) {
  if (!kIsX86) {
    return fail(Reason::kUnsupported, kColorsNeedX86);
  }
  const auto program = RunningProgram::find(flags.process);
  CACHEX_TRY(program);
  const auto colors = flags.readings().and_then([&](const ColorReadings& readings) {
    return flags.choose(readings, program->colors(), program->palette_epoch());
  });
  CACHEX_TRY(colors);
  return request_for(flags, *colors)
      .and_then([&](const RecolorRequest& request) { return program->recolor(request); })
      .and_then([&](std::uint64_t goal) { return await_pages(*program, goal); })
      .map([&](const PlacingProgress& progress) { return outcome_text(progress, *colors); });
}

}  // namespace

Action recolor_command(CLI::App& command) {
  const auto flags = std::make_shared<RecolorFlags>();
  command.add_option("PID", flags->process, "A process of a program that is under cachex run")
      ->type_name("")
      ->required();
  add_placing_flags(command, *flags);
  command.get_option("--colors")->required();
  command.footer(
      "All of the program's processes move, as they use CPU time.\n"
      "Example: cachex recolor 4711 --colors 8-15");
  return [flags] {
    const Result<std::string> text = recolor(*flags);
    return text ? print_result(*text) : complain(text.error());
  };
}

}  // namespace cachex
