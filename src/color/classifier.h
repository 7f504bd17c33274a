#pragma once

#include <map>
#include <optional>

#include "color/color_filters.h"

namespace cachex {

// Tests many pages against all filters at once. Each color has a code word with the same number of
// ones, and each digit is one sweep of the filters that have a one there. So 16 colors take seven
// timings a page, and a wrong digit gives no color rather than another one.
class Classifier {
 public:
  Classifier(const Calibration& calibration, const ColorFilters& filters);

  // The color of each page, or none where repeated tests gave none. Not for the filters' own pages.
  std::vector<std::optional<Color>> classify(Core& core, Pages pages, Random& random) const;

  // Tests one page against one filter after another: the slow way, to check the fast one by.
  std::optional<Color> classify_alone(Core& core, Page page, Random& random) const;

 private:
  void classify_batch(L2Test& test, Pages batch, std::size_t base,
                      std::span<std::optional<Color>> colors) const;

  Calibration calibration_;
  ColorFilters filters_;
  std::vector<std::vector<Page>> sweeps_;  // by digit
  std::map<std::uint32_t, Color> color_of_word_;
};

}  // namespace cachex
