#pragma once

#include "color/palette.h"

namespace cachex {

// What has been learned of the L2, with the memory that holds its filters.
struct ColorModel {
  std::unique_ptr<Arena> arena;
  std::size_t pages = 0;  // that the arena has grown by
  Calibration calibration;
  ColorFilters filters;  // in the palette's order
  Naming naming;

  // The filters can name colors for the next build, should the shared anchors be gone.
  [[nodiscard]] Palette palette() const { return {naming.epoch, filters.by_color}; }
};

// Calibrates, measures the topology, finds every color and names it.
Result<ColorModel> learn_colors(TaskRunner& runner, const std::optional<Palette>& previous,
                                std::size_t memory_limit, Random& random);

// Adds `count` new pages to the model's arena, and returns them by color.
Result<std::vector<std::vector<Page>>> allocate_by_color(TaskRunner& runner, ColorModel& model,
                                                         std::size_t count, Random& random);

// Addresses of new pages, unless they would leave the machine or our cgroup short of memory.
Result<std::vector<Page>> grow_within_memory(Machine& machine, Arena& arena, std::size_t count);

}  // namespace cachex
