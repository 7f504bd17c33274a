#include "placement/heat.h"

#include <gmock/gmock.h>

#include "placement/blindness.h"
#include "placement/follower.h"

namespace cachex {
namespace {

// Each tick sees one of `blocks` blocks from `first` on, at random.
void work_in(Heat& heat, std::uint32_t first, std::uint32_t blocks, int turns) {
  Random random(first);
  for (int turn = 0; turn < turns; ++turn) {
    Sightings sightings{};
    for (std::size_t tick = 0; tick < 50; ++tick) {
      sightings.at(2 * tick) = kSightingOfTick;
      sightings.at(2 * tick + 1) = first + random.below(blocks);
    }
    heat.add(sightings);
  }
}

TEST(Heat, DataNearTheSizeOfAnL2IsHotUntilTheProgramMovesOn) {
  Heat heat;
  work_in(heat, 100, 3, 1);
  const auto ranges = heat.hot_ranges(kMiB);
  ASSERT_EQ(ranges.size(), 1);
  EXPECT_EQ(ranges[0].start, 100 * kSightedBytes);
  EXPECT_EQ(ranges[0].end, 103 * kSightedBytes + kMiB);
  work_in(heat, 200, 1, 20);
  ASSERT_EQ(heat.hot_ranges(0).size(), 1);
  EXPECT_EQ(heat.hot_ranges(0)[0].start, 200 * kSightedBytes);
}

TEST(Heat, DataThatIsSpreadWidelyIsInUseButNotHot) {
  Heat heat;
  work_in(heat, 1024, 64 * kMiB / kSightedBytes, 20);
  EXPECT_THAT(heat.hot_ranges(kMiB), testing::IsEmpty());
  EXPECT_EQ(heat.stretches_in_use().size(), 64 * kMiB / kStretchBytes);
}

TEST(Follower, NoiseMovesNothing) {
  Follower follower;
  Random random(1);
  for (int reading = 0; reading < 1000; ++reading) {
    std::vector<double> rates(16);
    std::ranges::generate(rates, [&] { return 90.0 + static_cast<double>(random.below(21)); });
    ASSERT_EQ(follower.add(rates, {3, 7}), std::nullopt);
  }
}

TEST(Follower, AColorThatStaysHotterReplacesOnlyTheCoolestInUse) {
  Follower follower;
  const std::vector<double> rates = {10, 30, 12, 20, 40};
  EXPECT_EQ(follower.add(rates, {1, 3}), std::nullopt);
  EXPECT_EQ(follower.add(rates, {1, 3}), std::nullopt);
  EXPECT_EQ(follower.add(rates, {1, 3}), std::vector<ColorByte>({1, 4}));
}

TEST(Follower, OneSpikeMovesNothing) {
  Follower follower;
  for (const double rate : {10, 10, 900, 10, 10}) {
    EXPECT_EQ(follower.add({20, rate}, {0}), std::nullopt);
  }
}

TEST(Blindness, LastsOnlyIfMostSortsFail) {
  const std::array<ColorByte, 2> failed = {kNoColor, kNoColor};
  const std::array<ColorByte, 2> sorted = {1, 2};
  Blindness noisy;
  Blindness broken;
  for (int sort = 0; sort < 100; ++sort) {
    noisy.note(sort % 2 == 0 ? sorted : failed);
    broken.note(sort % 10 == 0 ? sorted : failed);
    EXPECT_FALSE(noisy.is_lasting());
  }
  EXPECT_TRUE(broken.is_lasting());
}

}  // namespace
}  // namespace cachex
