#include "profile/contest.h"

#include <gmock/gmock.h>

#include <random>

namespace cachex {
namespace {

using namespace std::chrono_literals;
using testing::EndsWith;
using testing::HasSubstr;

// Simulates rounds until the result is sure, as `cachex profile` does at its defaults.
ContestResult contest_of(const std::vector<double>& speeds, double noise, unsigned seed) {
  std::mt19937 dice(seed);
  std::lognormal_distribution<double> scatter(0, noise);
  std::vector<std::vector<Duration>> times(speeds.size());
  for (int round = 1;; ++round) {
    for (std::size_t setup = 0; setup < speeds.size(); ++setup) {
      times[setup].push_back(scaled(10s, scatter(dice) / speeds[setup]));
    }
    if (round == 20 || (round >= 3 && judge_contest(times).is_sure)) {
      return judge_contest(times);
    }
  }
}

std::string text_of(const ContestResult& result) {
  return contest_text({{"a", "run a"}, {"b", "run b"}, {"c", "run c"}}, result);
}

TEST(Contest, NoiseAloneIsRarelyTakenForAGain) {
  for (const double noise : {0.005, 0.03, 0.2}) {
    int wrong = 0;
    for (unsigned seed = 0; seed < 400; ++seed) {
      wrong += contest_of({1, 1, 1}, noise, seed).winner ? 1 : 0;
    }
    EXPECT_LE(wrong, 20) << noise;
  }
}

TEST(Contest, AGainBeyondTheNoiseIsFound) {
  int found = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    found += contest_of({1, 0.99, 1.1}, 0.03, seed).winner == 2U ? 1 : 0;
  }
  EXPECT_GE(found, 95);
}

TEST(Contest, OfTwoEqualGainsItTakesTheSmallerChange) {
  const ContestResult result = contest_of({1, 1.1, 1.105}, 0.001, 1);
  EXPECT_EQ(result.rounds, 3);
  EXPECT_THAT(text_of(result), EndsWith("To run it 1.10x as fast:\nrun b\n"));
}

TEST(Contest, WithoutAGainItSaysSoAndWhetherNoiseCouldHideOne) {
  const std::string quiet = text_of(contest_of({1, 1.01, 0.9}, 0.001, 1));
  EXPECT_THAT(quiet, EndsWith("with c\nno gain: leave it alone\n"));
  const std::string noisy = text_of(contest_of({1, 1, 1}, 0.3, 1));
  EXPECT_THAT(noisy, HasSubstr("scatter enough to hide a gain"));
  EXPECT_THAT(noisy, EndsWith("\nno gain: leave it alone\n"));
}

}  // namespace
}  // namespace cachex
