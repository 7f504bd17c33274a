#include "placement/placed_process.h"

#include "os/futex.h"

namespace cachex {

PlacedProcess::PlacedProcess(const Greeting& greeting, const PlacementGoal& goal,
                             bool began_with_huge_pages, std::size_t l2_bytes)
    : born(greeting.born),
      space(greeting.process, began_with_huge_pages),
      placer(space, goal.colors, goal.budget_pages, Random::unpredictable()),
      allowance(goal.cpu_share),
      promoter_(space),
      coverage_(goal.coverage),
      began_with_huge_pages_(began_with_huge_pages),
      must_refuse_huge_pages_(false),
      l2_bytes_(l2_bytes) {
  pursue(goal);
}

void PlacedProcess::pursue(const PlacementGoal& goal) {
  coverage_ = goal.coverage;
  must_refuse_huge_pages_ = began_with_huge_pages_ && !goal.keeps_huge_pages;
  placer.change_colors(goal.colors, goal.keeps_huge_pages);
  placer.focus_on(std::nullopt);
  allowance = Allowance(goal.cpu_share, coverage_ != Coverage::kAll);
}

Placer::Stop PlacedProcess::work(Turn& turn, const FrameSupply& supply, bool has_spare_memory) {
  const Greeting& greeting = turn.greeting();
  last_turn = steady_now();
  allowance.begin_turn(greeting.worked, greeting.held);
  const Instant end = last_turn + std::min(allowance.left(), Allowance::kTurn);
  const auto has_time = [&] { return steady_now() < end; };
  if (must_refuse_huge_pages_) {
    must_refuse_huge_pages_ = !turn.refuse_huge_pages();
  }
  if (coverage_ != Coverage::kAll) {
    heat_.add(greeting.sightings);
    placer.focus_on(heat_.hot_ranges(l2_bytes_));
  }
  const std::optional<std::size_t> promoted =
      coverage_ == Coverage::kHotOnHugePages && has_spare_memory
          ? promoter_.work(turn, heat_.stretches_in_use(), has_time)
          : 0;
  const Placer::Stop stop =
      promoted ? placer.work(turn, supply, has_time) : Placer::Stop::kLostMover;
  is_idle_ = promoted == 0U && placer.is_settled() && stop != Placer::Stop::kNeedsFrames;
  const Tally before = std::exchange(tally, placer.tally());
  tally.held = before.held + greeting.held;
  tally.promoted = before.promoted + promoted.value_or(0);
  return stop;
}

}  // namespace cachex
