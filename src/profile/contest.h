// A contest times one command in several setups, round after round, until it is sure whether any
// of them beats the first.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/units.h"

namespace cachex {

// A smaller gain is not worth a change.
inline constexpr double kLeastGain = 1.02;

struct Speedup {
  double estimate;
  // These bound a 95 % interval.
  double low;
  double high;
};

struct ContestResult {
  std::size_t rounds = 0;
  Duration first_time{};          // the median
  std::vector<Speedup> speedups;  // of each setup, over the first
  std::optional<std::size_t> winner;
  // Without a winner, this says that no setup gains kLeastGain.
  bool is_sure = false;
};

// Takes each setup's times, one from each of at least three rounds.
ContestResult judge_contest(const std::vector<std::vector<Duration>>& times);

struct Setup {
  std::string name;
  std::string shell;  // the lines that apply it
};

// Returns the figures, and then the lines to paste or the advice to change nothing.
std::string contest_text(const std::vector<Setup>& setups, const ContestResult& result);

}  // namespace cachex
