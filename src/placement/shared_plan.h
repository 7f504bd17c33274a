// The segment that a program's processes attach: the plan, and color filters, so that none of them
// has to calibrate.
#pragma once

#include <filesystem>

#include "color/color_model.h"
#include "placement/frame_stock.h"
#include "placement/protocol.h"

namespace cachex {

// The run that publishes this user's first palette holds a lock on this file.
std::filesystem::path palette_lock_path();

struct SharedPlan {
  int segment;
  PlacementPlan* plan;    // of which only the sorter's settings and the epoch are filled in
  Classifier classifier;  // with the segment's filters
  Naming naming;
  std::size_t filter_room;      // in pages
  std::unique_ptr<Arena> pins;  // keeps compaction off the filters

  // Counts the processes that have the segment attached. It stays until the last of them ends.
  [[nodiscard]] std::size_t attached_processes() const;
};

// Learns this machine's colors within that much memory, and proves that pages can be moved to them.
Result<SharedPlan> share_plan(std::size_t memory_limit);
// Learns them again, and makes new filters in the same segment. No turn may be under way.
Result<> renew_filters(SharedPlan& shared, std::size_t memory_limit);

}  // namespace cachex
