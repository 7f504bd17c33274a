// What a run tells its user.
#pragma once

#include <atomic>
#include <bitset>
#include <string>
#include <vector>

#include "color/color_filters.h"
#include "placement/tally.h"

namespace cachex {

// What the keeper knows of a run. `colors` is 0 if they could not be learned.
struct RunOutcome {
  std::size_t colors = 0;
  std::uint64_t epoch = 0;
  std::bitset<kMaxColors> chosen;
  bool keeps_huge_pages = true;
  bool places_all = true;  // and not only what is hot
  Tally tally;
  std::uint64_t peak_resident_pages = 0;  // of the largest process that was watched

  [[nodiscard]] std::vector<Color> chosen_colors() const;
  void note_resident(std::uint64_t pages) {
    peak_resident_pages = std::max(peak_resident_pages, pages);
  }
};

struct RunFacts {
  Duration startup{};
  Duration command{};
  int exit_status = 0;  // as a shell has it
};

// The standard deviation of the pages per color.
double conflict_level(std::span<const std::uint64_t> pages_per_color);

// Writes the JSON of --report, in format version 1. docs/run.md describes it.
std::string run_report(const RunOutcome& outcome, const RunFacts& facts);

// Empty if nearly all pages that turns have seen got their colors.
std::string shortage_warning(const Tally& tally);
// Empty unless no turn has seen most of the program's memory.
std::string escape_warning(const RunOutcome& outcome);

void warn(std::string_view text);
void warn_of_ordinary_pages(std::string_view cause);

// Gives each of those warnings once, also where several processes share it.
class Warner {
 public:
  void warn_if_far_short(const RunOutcome& outcome);
  void warn_at_end(const RunOutcome& outcome);
  void silence() { has_warned_of_shortage_ = has_warned_of_escape_ = true; }

 private:
  std::atomic<bool> has_warned_of_shortage_ = false;
  std::atomic<bool> has_warned_of_escape_ = false;
};

// Describes the caches that a guest on the wanted colors has to assume. `llc_bytes` is this
// machine's advertised LLC size, if it has one.
std::string guest_geometry(const SorterSettings& sorter, std::span<const Color> wanted,
                           std::optional<std::size_t> llc_bytes);

}  // namespace cachex
