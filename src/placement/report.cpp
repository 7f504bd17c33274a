#include "placement/report.h"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "placement/color_choice.h"

namespace cachex {
namespace {

constexpr double kShareWorthAWarning = 0.01;
// This is more than the code and stacks of most programs, and more than stays uncolored while one
// starts.
constexpr std::uint64_t kManyPages = 32 * kMiB / kPageBytes;
// A few pages are always on their way, or pinned.
constexpr std::uint64_t kFewPages = 4 * kMiB / kPageBytes;

// In the order of Shortage.
constexpr std::array<std::string_view, kShortageNames.size()> kShortageRemedies = {
    "The memory budget ran out: raise --memory",
    "Free memory of their colors ran out: allow more colors, or free some memory",
    "The kernel would not move them, as when they are pinned or have a NUMA policy",
    "The program ended before their turn, or shared them with a child: run it for longer, or raise "
    "--placing-cpu",
    "They are huge pages, which are left alone unless --colors leaves some color out",
    "The program ended before it had a turn with its new colors"};

std::uint64_t total(std::span<const std::uint64_t> counts) {
  return std::accumulate(counts.begin(), counts.end(), std::uint64_t{0});
}

// Counts the resident pages that no turn has seen. It gives 0 unless they are many, and more than
// the turns have seen.
std::uint64_t unseen_pages(const RunOutcome& outcome) {
  const std::uint64_t resident = outcome.peak_resident_pages;
  const std::uint64_t unseen = resident - std::min(resident, outcome.tally.seen);
  return unseen > std::max(kManyPages, outcome.tally.seen) ? unseen : 0;
}

void warn_once(const std::string& warning, std::atomic<bool>& has_warned) {
  if (!warning.empty() && !has_warned.exchange(true)) {
    warn(warning);
  }
}

}  // namespace

std::vector<Color> RunOutcome::chosen_colors() const {
  std::vector<Color> list;
  for (Color color = 0; color < colors; ++color) {
    if (chosen[color]) {
      list.push_back(color);
    }
  }
  return list;
}

double conflict_level(std::span<const std::uint64_t> pages_per_color) {
  const auto colors = static_cast<double>(pages_per_color.size());
  const double mean = std::accumulate(pages_per_color.begin(), pages_per_color.end(), 0.0) / colors;
  double squares = 0;
  for (const std::uint64_t pages : pages_per_color) {
    squares += std::pow(static_cast<double>(pages) - mean, 2);
  }
  return std::sqrt(squares / colors);
}

std::string run_report(const RunOutcome& outcome, const RunFacts& facts) {
  using Json = nlohmann::ordered_json;
  const Tally& tally = outcome.tally;
  const std::vector<std::uint64_t> placed(tally.placed.begin(),
                                          tally.placed.begin() + outcome.colors);
  const std::vector<Color> chosen = outcome.chosen_colors();
  std::vector<std::uint64_t> of_chosen;
  std::ranges::transform(chosen, std::back_inserter(of_chosen),
                         [&](Color color) { return placed[color]; });
  Json by_cause;
  for (std::size_t i = 0; i < kShortageNames.size(); ++i) {
    by_cause[std::string(kShortageNames.at(i))] = tally.uncolored.at(i);
  }
  const Json report = {
      {"version", 1},
      {"colors", outcome.colors},
      {"palette_epoch", outcome.epoch},
      {"chosen_colors", chosen},
      {"pages_per_color", placed},
      {"conflict_level", total(placed) > 0 ? Json(conflict_level(of_chosen)) : Json()},
      {"colored_pages", total(placed)},
      {"uncolored_pages", total(tally.uncolored)},
      {"uncolored_by_cause", by_cause},
      {"huge_pages_made", tally.promoted},
      {"sparse_pages", tally.sparse},
      {"unseen_pages", unseen_pages(outcome)},
      {"method", "move"},
      {"exit_status", facts.exit_status},
      {"seconds",
       {{"startup", seconds(facts.startup)},
        {"command", seconds(facts.command)},
        {"placing", seconds(tally.held)}}}};
  return report.dump(2) + '\n';
}

std::string shortage_warning(const Tally& tally) {
  const std::uint64_t uncolored = total(tally.uncolored);
  const std::uint64_t all = total(tally.placed) + uncolored;
  if (uncolored <= kFewPages || ratio(uncolored, all) <= kShareWorthAWarning) {
    return "";
  }
  const auto* worst = std::ranges::max_element(tally.uncolored);
  return fmt::format("{} of {} pages were not colored. {}", uncolored, all,
                     kShortageRemedies.at(worst - tally.uncolored.begin()));
}

std::string escape_warning(const RunOutcome& outcome) {
  const std::uint64_t unseen = unseen_pages(outcome);
  if (unseen == 0) {
    return "";
  }
  return fmt::format(
      "at least {} MiB of the program's memory were ordinary pages that cachex never saw. Look for "
      "mapped files, and for a process that hardly runs, is static or sandboxed, is another user's "
      "or has a cleared environment",
      unseen * kPageBytes / kMiB);
}

void warn(std::string_view text) {
  std::fputs(fmt::format("cachex: warning: {}\n", text).c_str(), stderr);
}

void warn_of_ordinary_pages(std::string_view cause) {
  warn(fmt::format("the program runs on ordinary pages: {}", cause));
}

void Warner::warn_if_far_short(const RunOutcome& outcome) {
  // Pages that only wait for their turn will still get it.
  Tally lasting = outcome.tally;
  lasting.short_of(Shortage::kTime) = 0;
  if (outcome.places_all && total(lasting.uncolored) > kManyPages) {
    warn_once(shortage_warning(lasting), has_warned_of_shortage_);
  }
}

void Warner::warn_at_end(const RunOutcome& outcome) {
  if (outcome.places_all) {
    warn_once(shortage_warning(outcome.tally), has_warned_of_shortage_);
  }
  warn_once(escape_warning(outcome), has_warned_of_escape_);
}

std::string guest_geometry(const SorterSettings& sorter, std::span<const Color> wanted,
                           std::optional<std::size_t> llc_bytes) {
  const std::size_t colors = wanted.size();
  if (!std::has_single_bit(colors)) {
    return fmt::format(
        "the guest is confined to {} colors, but cannot tell a frame's color from its number. If "
        "it colors its own pages, give it a power of two",
        colors);
  }
  std::string text = fmt::format(
      "the guest should assume {0} page colors: its frame n has color n mod {0} of {1}. Its L2 has "
      "{2} KiB, in {3} sets of {4} ways and {5}-byte lines",
      colors, format_colors(wanted), colors * sorter.l2_ways * kPageBytes / 1024,
      colors * kLinesPerPage, sorter.l2_ways, kLineBytes);
  if (llc_bytes) {
    text += fmt::format(". Its LLC has at most {} KiB, that share of the advertised size",
                        *llc_bytes / sorter.colors * colors / 1024);
  }
  return text;
}

}  // namespace cachex
