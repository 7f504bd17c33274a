#pragma once

#include <algorithm>

#include "placement/protocol.h"

namespace cachex {

// An Allowance is the time that placing may take in one process: a share of the CPU time that the
// process has used. Both its turns and the keeper's search for its frames are paid from it.
class Allowance {
 public:
  // No step begins after this. The last step, and starting and ending the mover, must fit into the
  // rest of 2 ms.
  static constexpr Duration kTurn = std::chrono::microseconds(1000);
  // A turn also takes time to start, to end, and to find its frames.
  static constexpr Duration kCostOfTurn = 2 * kTurn;
  // A thrifty allowance falls to a tenth once this is spent. Hot data that fits an L2 is placed
  // long before, so more would only go to a program that keeps replacing its pages.
  static constexpr Duration kThriftAfter = std::chrono::milliseconds(40);

  explicit Allowance(double share, bool is_thrifty = false)
      : full_share_(share), is_thrifty_(is_thrifty) {}

  // The CPU time that earns a turn.
  [[nodiscard]] Duration usual_rest() const { return scaled(kCostOfTurn, 1 / share()); }
  [[nodiscard]] Duration left() const { return left_; }

  // Only the process knows how long its last turn took in all, and it says so at the next one.
  void begin_turn(Duration worked, Duration last_turn) {
    spend(std::max(last_turn - std::exchange(turn_so_far_, {}), Duration{}));
    left_ = std::min(left_ + scaled(worked, share()), kMostSaved);
  }
  // Returns the CPU time until the next one. That doubles while there is nothing to do.
  Duration end_turn(Duration length, bool is_idle) {
    spend(turn_so_far_ = length);
    idle_factor_ = is_idle ? std::min(2 * idle_factor_, kMostIdleFactor) : 1;
    return scaled(idle_factor_ * kCostOfTurn - std::min(left_, Duration{}), 1 / share());
  }
  void spend(Duration time) {
    left_ -= time;
    spent_ += time;
  }

 private:
  static constexpr int kMostIdleFactor = 16;
  static constexpr Duration kMostSaved = 16 * kTurn;

  [[nodiscard]] double share() const {
    return is_thrifty_ && spent_ > kThriftAfter ? full_share_ / 10 : full_share_;
  }

  double full_share_;
  bool is_thrifty_;
  Duration left_{};
  Duration spent_{};
  Duration turn_so_far_{};
  int idle_factor_ = 1;
};

}  // namespace cachex
