#include "contention/tier.h"

#include <algorithm>
#include <cstdlib>

namespace cachex {
namespace {

constexpr double kClearBy = 1.1;
constexpr int kReadingsToChange = 3;

}  // namespace

int grade(double rate, const TierBounds& bounds) {
  return static_cast<int>(std::ranges::upper_bound(bounds, rate) - bounds.begin());
}

void TierGrader::add(double rate, const TierBounds& bounds) {
  const int tier = tier_.value_or(grade(rate, bounds));
  const int clear =
      std::clamp(tier, grade(rate / kClearBy, bounds), grade(rate * kClearBy, bounds));
  if (clear == tier) {
    streak_ = 0;
  } else {
    streak_ = clear > tier ? std::max(streak_, 0) + 1 : std::min(streak_, 0) - 1;
  }
  tier_ = tier;
  if (std::abs(streak_) == kReadingsToChange) {
    tier_ = clear;
    streak_ = 0;
  }
}

}  // namespace cachex
