// A RunningProgram is one under `cachex run`, as another command sees it.
#pragma once

#include <memory>
#include <vector>

#include "base/result.h"
#include "placement/protocol.h"

namespace cachex {

struct PlacingProgress {
  std::uint64_t goal = 0;
  std::uint64_t turns = 0;
  // These count pages of the processes that have had a turn.
  std::uint64_t resident = 0;
  std::uint64_t placed = 0;
  std::uint64_t refused = 0;  // by the kernel
  bool is_done = false;
};

std::vector<int> children_of(int process);

class RunningProgram {
 public:
  // Fails, and says why, unless the keeper of `process` can move its pages. Given a `cachex run`
  // that only waits for its program, it takes that.
  static Result<RunningProgram> find(int process);

  [[nodiscard]] std::size_t colors() const { return plan_->sorter.colors; }
  [[nodiscard]] std::uint64_t palette_epoch() const { return plan_->palette_epoch; }
  [[nodiscard]] PlacingProgress progress() const;
  [[nodiscard]] bool has_ended() const;

  // Returns the number of the new goal. The pages move from then on, as the program runs.
  [[nodiscard]] Result<std::uint64_t> recolor(const RecolorRequest& request) const;

 private:
  RunningProgram(int process, std::shared_ptr<const PlacementPlan> plan)
      : process_(process), plan_(std::move(plan)) {}

  int process_;
  std::shared_ptr<const PlacementPlan> plan_;
};

}  // namespace cachex
