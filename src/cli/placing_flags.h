// The flags that `cachex run` and `cachex recolor` have in common.
#pragma once

#include "cli/command.h"
#include "placement/color_choice.h"
#include "placement/metrics_source.h"

namespace cachex {

struct PlacingFlags {
  std::optional<ColorChoice> colors;
  std::optional<double> placing_share;
  std::string metrics{kDefaultMetricsSource};

  [[nodiscard]] bool needs_readings() const { return colors && colors->needs_readings(); }
  // Gives no readings unless the colors need them.
  [[nodiscard]] Result<ColorReadings> readings() const;
  // Picks from `count` colors, which the palette of that epoch numbers.
  [[nodiscard]] Result<std::vector<Color>> choose(const ColorReadings& readings, std::size_t count,
                                                  std::uint64_t epoch) const;
  // Returns where the keeper can read the metrics again and again. That is empty if the colors are
  // to stay as they are.
  [[nodiscard]] std::string followed_metrics() const;
};

// Declares --colors, --placing-cpu and --metrics.
void add_placing_flags(CLI::App& command, PlacingFlags& flags);

}  // namespace cachex
