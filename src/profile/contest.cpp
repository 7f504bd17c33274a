#include "profile/contest.h"

#include <fmt/format.h>

#include <numeric>

#include "base/student_t.h"
#include "plan/report.h"

namespace cachex {
namespace {

// Looking after every round, at several setups, gives chance many tries. So a gain counts only if
// it is this much clearer than its interval asks.
constexpr double kCaution = 1.7;

Speedup speedup_of(std::span<const Duration> before, std::span<const Duration> after) {
  std::vector<double> logs;
  std::ranges::transform(before, after, std::back_inserter(logs),
                         [](Duration old, Duration now) { return std::log(ratio(old, now)); });
  const auto count = static_cast<double>(logs.size());
  const double mean = std::accumulate(logs.begin(), logs.end(), 0.0) / count;
  double squares = 0;
  for (const double log : logs) {
    squares += std::pow(log - mean, 2);
  }
  const double margin = t_95(count - 1) * std::sqrt(squares / (count - 1) / count);
  return {std::exp(mean), std::exp(mean - margin), std::exp(mean + margin)};
}

bool surely_gains(const Speedup& speedup) {
  return speedup.estimate >= kLeastGain &&
         speedup.estimate > std::pow(speedup.estimate / speedup.low, kCaution);
}

}  // namespace

ContestResult judge_contest(const std::vector<std::vector<Duration>>& times) {
  ContestResult result;
  std::vector<Duration> first = times[0];
  std::ranges::sort(first);
  result.rounds = first.size();
  result.first_time = first[first.size() / 2];
  for (const std::vector<Duration>& of_setup : times) {
    result.speedups.push_back(speedup_of(times[0], of_setup));
  }
  // Later setups change more, so one has to be clearly better than an earlier winner.
  for (std::size_t i = 1; i < times.size(); ++i) {
    const double to_beat = result.winner ? result.speedups[*result.winner].estimate : 1;
    if (surely_gains(result.speedups[i]) && result.speedups[i].estimate >= kLeastGain * to_beat) {
      result.winner = i;
    }
  }
  const double best = result.winner ? result.speedups[*result.winner].estimate : 1;
  result.is_sure = std::ranges::all_of(result.speedups, [&](const Speedup& speedup) {
    return (result.winner ? speedup.estimate : speedup.high) < kLeastGain * best;
  });
  return result;
}

std::string contest_text(const std::vector<Setup>& setups, const ContestResult& result) {
  std::string text =
      fmt::format("With {} it takes {}. Speeds against that, from {}:\n", setups[0].name,
                  format_time(result.first_time), count_of(result.rounds, "round"));
  for (std::size_t i = 1; i < setups.size(); ++i) {
    const Speedup& speedup = result.speedups[i];
    text += fmt::format("  {:.2f}x (95 % interval {:.2f}-{:.2f}) with {}\n", speedup.estimate,
                        speedup.low, speedup.high, setups[i].name);
  }
  if (result.winner) {
    return text + fmt::format("To run it {:.2f}x as fast:\n{}\n",
                              result.speedups[*result.winner].estimate,
                              setups[*result.winner].shell);
  }
  if (!result.is_sure) {
    text += fmt::format(
        "The runs scatter enough to hide a gain of {}. Raise --repeat, or try at a quieter time.\n",
        format_share(std::ranges::max(result.speedups, {}, &Speedup::high).high - 1));
  }
  return text + "no gain: leave it alone\n";
}

}  // namespace cachex
