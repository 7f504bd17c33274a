// The slowdown is an estimate of the extra CPU time that a mix of ordinary programs takes here,
// against a quiet host: 0.12 is 12 %. It leaves out what this VM does to itself.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

namespace cachex {

enum Cause : std::size_t { kCache, kMemory, kSibling, kClock };
inline constexpr std::array kCauses = {kCache, kMemory, kSibling, kClock};

template <typename T>
using ByCause = std::array<T, kCauses.size()>;

inline constexpr ByCause<std::string_view> kCauseNames = {"cache", "memory", "sibling", "clock"};

inline constexpr std::string_view kNoWeights =
    "this needs the slowdown, and no weights for it have been fitted on this kind of CPU";
inline constexpr std::string_view kHowToFitWeights =
    "See docs/arm64.md for the command that fits them";

struct Slowdown {
  ByCause<std::optional<double>> by_cause;  // A cause is absent unless it was just measured.
  double uncertainty = 0;                   // of the total: half the width of a 95 % interval
  double cache_heavy = 0;                   // the total for a program that lives on the LLC
  double own_work = 0;                      // what this VM's own evictions add, beyond the total

  [[nodiscard]] double total() const {
    double sum = 0;
    for (const std::optional<double>& part : by_cause) {
      sum += part.value_or(0);
    }
    return sum;
  }
  [[nodiscard]] bool is_complete() const {
    return std::ranges::all_of(by_cause, [](const auto& part) { return part.has_value(); });
  }
};

}  // namespace cachex
