// A Follower keeps a program on the hottest colors. Colors often differ by less than their noise,
// and a change moves pages, so one color replaces another only if it stays clearly hotter.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "color/page_sorter.h"

namespace cachex {

class Follower {
 public:
  static constexpr Duration kInterval = std::chrono::seconds(5);

  // Takes each color's latest rate. Returns the colors to change to, if any, in ascending order.
  std::optional<std::vector<ColorByte>> add(std::vector<double> rates,
                                            const std::vector<ColorByte>& current);
  // Call when a reading is missing.
  void forget() { recent_.clear(); }

 private:
  std::deque<std::vector<double>> recent_;
};

}  // namespace cachex
