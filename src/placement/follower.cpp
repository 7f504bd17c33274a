#include "placement/follower.h"

namespace cachex {
namespace {

constexpr std::size_t kReadings = 3;
constexpr double kMargin = 1.25;

}  // namespace

std::optional<std::vector<ColorByte>> Follower::add(std::vector<double> rates,
                                                    const std::vector<ColorByte>& current) {
  recent_.push_back(std::move(rates));
  if (recent_.size() < kReadings) {
    return std::nullopt;
  }
  // A color that is in use counts at its best, and any other at its worst.
  std::vector<ColorByte> colors = current;
  std::vector<double> scores;
  for (std::size_t color = 0; color < recent_.back().size(); ++color) {
    const auto [least, most] =
        std::ranges::minmax(recent_, {}, [&](const auto& reading) { return reading[color]; });
    const bool is_in_use = std::ranges::binary_search(current, color);
    scores.push_back(is_in_use ? kMargin * most[color] : least[color]);
    if (!is_in_use) {
      colors.push_back(color);
    }
  }
  recent_.pop_front();
  std::ranges::stable_sort(colors, std::greater{}, [&](ColorByte color) { return scores[color]; });
  colors.resize(current.size());
  std::ranges::sort(colors);
  if (colors == current) {
    return std::nullopt;
  }
  forget();
  return colors;
}

}  // namespace cachex
