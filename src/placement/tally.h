#pragma once

#include <array>
#include <string_view>

#include "color/page_sorter.h"

namespace cachex {

// Why a resident page is an ordinary one.
enum class Shortage : std::size_t { kBudget, kColor, kKernel, kTime, kHuge, kCold };
inline constexpr std::array<std::string_view, 6> kShortageNames = {"budget", "color", "kernel",
                                                                   "time",   "huge",  "cold"};

// Counts of pages, for one process or summed over many.
struct Tally {
  // These are by color. A page counts each time that it is placed.
  std::array<std::uint64_t, SorterSettings::kMostColors> placed{};
  std::array<std::uint64_t, kShortageNames.size()> uncolored{};
  std::uint64_t sparse = 0;
  std::uint64_t seen = 0;      // the most that were resident at a turn
  std::uint64_t promoted = 0;  // huge pages that were made
  Duration held{};

  std::uint64_t& short_of(Shortage cause) { return uncolored.at(static_cast<std::size_t>(cause)); }

  Tally& operator+=(const Tally& other) {
    std::ranges::transform(placed, other.placed, placed.begin(), std::plus{});
    std::ranges::transform(uncolored, other.uncolored, uncolored.begin(), std::plus{});
    sparse += other.sparse;
    seen += other.seen;
    promoted += other.promoted;
    held += other.held;
    return *this;
  }
};

}  // namespace cachex
