// Filters number colors in the order that they were found. The palette gives each the number that
// earlier builds and other processes know it by, through a few anchor pages of each color.
#pragma once

#include "color/classifier.h"
#include "topology/task_runner.h"

namespace cachex {

struct Palette {
  // Two numbers mean the same color if their epochs are equal.
  std::uint64_t epoch = 0;
  std::vector<std::vector<Page>> anchors;  // by color
};

struct Naming {
  std::uint64_t epoch = 0;
  // Why other processes will not see these names, if so. Readings do not depend on it.
  std::optional<Error> unshared;
};

// Puts `filters` in the palette's order. `previous` is this process's own, if it has built before.
Result<Naming> name_colors(TaskRunner& runner, const Calibration& calibration,
                           ColorFilters& filters, const std::optional<Palette>& previous,
                           Random& random);

// The label of shared pages: format version 1, described in docs/architecture.md.
std::string palette_label(const Palette& palette, Pages pages);
std::optional<Palette> parse_palette(const std::string& label, Pages pages);

}  // namespace cachex
