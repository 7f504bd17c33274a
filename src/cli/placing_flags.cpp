#include "cli/placing_flags.h"

#include <fmt/format.h>

#include "config/quantities.h"

namespace cachex {

Result<ColorReadings> PlacingFlags::readings() const {
  // Without colors, the program is to run on ordinary pages, and need not wait for the agent.
  if (!needs_readings() || !kIsX86) {
    return {};
  }
  return read_color_readings(metrics,
                             [] { complain("waiting for the agent to measure every color"); });
}

Result<std::vector<Color>> PlacingFlags::choose(const ColorReadings& readings, std::size_t count,
                                                std::uint64_t epoch) const {
  if (needs_readings()) {
    CACHEX_TRY(check_palette(readings, epoch, count));
  }
  auto chosen = choose_colors(colors.value_or(ColorChoice{}), count, readings.rates);
  if (!chosen) {
    return fail(Reason::kInput, chosen.error().cause, chosen.error().remedy);
  }
  if (needs_readings()) {
    complain(fmt::format("using colors {}", format_colors(*chosen)));
  }
  return chosen;
}

std::string PlacingFlags::followed_metrics() const {
  // A program heats the colors that it is on, so one that followed the coldest would flee itself.
  return colors && colors->kind == ColorChoice::Kind::kHottest ? lasting_source(metrics) : "";
}

void add_placing_flags(CLI::App& command, PlacingFlags& flags) {
  command
      .add_option_function<std::string>(
          "--colors",
          [&flags](const std::string& text) {
            const Result<ColorChoice> choice = parse_color_choice(text);
            flags.colors =
                choice ? *choice : throw CLI::ValidationError("--colors", choice.error().message());
          },
          "The colors for all of its memory: as in 0-3,8, or hottest:N, coldest:N or all")
      ->type_name("LIST");
  command
      .add_option_function<std::string>(
          "--placing-cpu",
          [&flags](const std::string& text) {
            const auto share = parse_share(text);
            if (!share || *share < 0.01 || *share > 1) {
              throw CLI::ValidationError("--placing-cpu", "give a share from 1% to 100%");
            }
            flags.placing_share = share;
          },
          "The time that placing may take, as a share of the program's CPU time, from 1% to 100%")
      ->type_name("PERCENT");
  command.add_option("--metrics", flags.metrics, "The agent's metrics, for hottest and coldest")
      ->type_name("URL|FILE")
      ->capture_default_str();
}

}  // namespace cachex
