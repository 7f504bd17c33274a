// A PlacedProcess is all that the keeper knows of one of the program's processes.
#pragma once

#include "placement/allowance.h"
#include "placement/goal.h"
#include "placement/heat.h"
#include "placement/promoter.h"
#include "placement/turn.h"

namespace cachex {

class PlacedProcess {
 public:
  // `began_with_huge_pages` says whether the program was started with them left on.
  PlacedProcess(const Greeting& greeting, const PlacementGoal& goal, bool began_with_huge_pages,
                std::size_t l2_bytes);

  void pursue(const PlacementGoal& goal);
  // Does the work of one turn, but does not end it.
  Placer::Stop work(Turn& turn, const FrameSupply& supply, bool has_spare_memory);
  // Whether the last turn found nothing to do.
  [[nodiscard]] bool is_idle() const { return is_idle_; }

  Instant born;
  ProcessAddressSpace space;
  Placer placer;
  Allowance allowance;
  Tally tally;
  Instant last_turn;
  // Whether it was known when the goal last changed.
  bool predates_goal = false;

 private:
  Heat heat_;
  Promoter promoter_;
  Coverage coverage_;
  bool began_with_huge_pages_;
  bool must_refuse_huge_pages_;
  std::size_t l2_bytes_;
  bool is_idle_ = false;
};

}  // namespace cachex
