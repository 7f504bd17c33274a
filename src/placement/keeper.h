// The keeper is a detached process that serves the turns of all of a program's processes. It holds
// everything that placing needs, so that the program holds none of it, and can do without it.
#pragma once

#include <functional>

#include "base/back_off.h"
#include "os/affinity.h"
#include "placement/filter_check.h"
#include "placement/follower.h"
#include "placement/placed_process.h"
#include "placement/shared_plan.h"

namespace cachex {

class Keeper {
 public:
  // Fills in the rest of the shared plan, and starts to listen. Movers must greet with `token`.
  static Result<Keeper> open(SharedPlan& shared, PlacementGoal goal, std::uint64_t token);

  // Serves turns and requests for up to a quarter of a second, or until `other` can be read. Calls
  // `counted` after each turn.
  void serve(int other, const std::function<void(const Tally&)>& counted);

  [[nodiscard]] const PlacementGoal& goal() const { return goal_; }
  // False once memory is so short that the keeper's own could cost the program its life.
  [[nodiscard]] bool may_stay() const;

 private:
  Keeper(SharedPlan& shared, PlacementGoal goal, std::uint64_t token, FileDescriptor movers,
         FileDescriptor requests);

  void take(Turn& turn, const std::function<void(const Tally&)>& counted);
  void step_aside(const Greeting& greeting) const;
  void restock(FrameStock& stock, Allowance& allowance);
  PlacedProcess& process_for(const Greeting& greeting);
  [[nodiscard]] std::size_t most_stock_pages() const;
  [[nodiscard]] Tally total() const;
  [[nodiscard]] bool is_at_work() const;
  [[nodiscard]] bool has_any_passed() const;
  RecolorAnswer recolor(const RecolorRequest& request);
  void change_colors(std::vector<ColorByte> colors);
  void publish_progress();
  void follow_readings();
  void renew_broken_filters();
  void tidy();

  SharedPlan& shared_;
  PlacementGoal goal_;
  std::uint64_t token_;
  FileDescriptor movers_;
  FileDescriptor requests_;
  Affinity everywhere_ = Affinity::of_process();
  bool has_strict_overcommit_;
  bool began_with_huge_pages_;

  std::map<int, std::unique_ptr<PlacedProcess>> processes_;
  Tally of_ended_;
  std::map<int, FrameStock> stocks_;  // by NUMA node
  std::size_t available_pages_ = 0;

  Follower follower_;
  Instant next_reading_;
  Blindness blindness_;
  FilterCheck filter_check_{shared_.classifier};
  bool has_used_filters_ = false;  // since their last check
  bool has_broken_filters_ = false;
  BackOff renewal_delay_{std::chrono::seconds(10), std::chrono::hours(1)};
  Instant next_renewal_;
};

}  // namespace cachex
