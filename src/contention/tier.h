#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace cachex {

inline constexpr std::array<std::string_view, 4> kTierNames = {"quiet", "mild", "busy", "hot"};

// The neighbor rates at which tiers 1, 2 and 3 begin.
using TierBounds = std::array<double, kTierNames.size() - 1>;

int grade(double rate, const TierBounds& bounds);

// Grades a rate for people. The grade changes after three readings in a row clear of a bound.
class TierGrader {
 public:
  void add(double rate, const TierBounds& bounds);
  [[nodiscard]] std::optional<int> tier() const { return tier_; }

 private:
  std::optional<int> tier_;
  int streak_ = 0;  // readings in a row above the tier, or if negative below it
};

}  // namespace cachex
