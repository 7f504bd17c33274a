#include "placement/heat.h"

#include <cmath>

namespace cachex {
namespace {

constexpr double kTicksRemembered = 250;
constexpr double kForgottenBelow = 0.3;
// A block turns hot above the first share of the ticks, and stays so down to the second.
constexpr double kHotShare = 0.1;
constexpr double kWarmShare = 0.025;
constexpr double kFewestSightings = 4;

}  // namespace

void Heat::add(const Sightings& sightings) {
  const auto ticks = static_cast<double>(std::ranges::count(sightings, kSightingOfTick));
  const double kept = std::exp(-ticks / kTicksRemembered);
  ticks_ = kept * ticks_ + ticks;
  for (auto& [number, block] : blocks_) {
    block.sightings *= kept;
  }
  for (const std::uint32_t number : sightings) {
    if (number > kSightingOfTick) {
      ++blocks_[number].sightings;
    }
  }
  std::erase_if(blocks_,
                [](const auto& entry) { return entry.second.sightings < kForgottenBelow; });
  for (auto& [number, block] : blocks_) {
    block.is_hot =
        block.sightings >=
        (block.is_hot ? kWarmShare * ticks_ : std::max(kHotShare * ticks_, kFewestSightings));
  }
}

std::vector<AddressRange> Heat::hot_ranges(std::size_t reach) const {
  std::vector<AddressRange> ranges;
  for (const auto& [number, block] : blocks_) {
    if (!block.is_hot) {
      continue;
    }
    const std::uintptr_t start = number * kSightedBytes;
    if (ranges.empty() || ranges.back().end < start) {
      ranges.push_back({start, start});
    }
    ranges.back().end = start + kSightedBytes + reach;
  }
  return ranges;
}

std::vector<std::uintptr_t> Heat::stretches_in_use() const {
  std::map<std::uintptr_t, double> sightings;
  for (const auto& [number, block] : blocks_) {
    sightings[number * kSightedBytes / kStretchBytes * kStretchBytes] += block.sightings;
  }
  std::vector<std::uintptr_t> starts;
  std::ranges::transform(sightings, std::back_inserter(starts),
                         [](const auto& entry) { return entry.first; });
  std::ranges::stable_sort(starts, std::greater{},
                           [&](std::uintptr_t start) { return sightings.at(start); });
  return starts;
}

}  // namespace cachex
