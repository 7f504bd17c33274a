#include "support/rig.h"
#include "support/scenario.h"

namespace cachex {
namespace {

using namespace std::chrono_literals;

TEST(Scale, SixteenDomainsOf256VcpusEachGetTheirOwnRate) {
  Scenario scenario(sim::toy_with_helper(), {16, 16, true});
  scenario.vm.neighbors = [](int llc, Instant) { return sim::Pressure{100.0 + 20 * llc}; };
  scenario.keep_busy(255, {200});
  const Snapshot last = scenario.run_for(60s);
  ASSERT_EQ(last.llcs.size(), 16);
  for (int llc = 0; llc < 16; ++llc) {
    const double truth = 100.0 + 20 * llc;
    EXPECT_NEAR(all_causes(last, llc), truth + (llc == 15 ? 200 : 0), 0.1 * truth);
    EXPECT_NEAR(neighbors(last, llc), truth, 0.15 * truth);
  }
  EXPECT_NEAR(last.coverage, 1, 1e-9);
}

TEST(Uncertainty, TheIntervalCoversBurstyNeighborsInMostRunsButNotAll) {
  Rig rig(sim::zen(3));
  Monitor monitor(rig.vm, rig.tracker, Random(1));
  monitor.use(rig.build(8));
  // In a quarter of all 50 ms spells, at random, neighbors evict five times as much.
  rig.vm.neighbors = [](int, Instant now) {
    return sim::Pressure{Random(now.time_since_epoch() / 50ms).below(4) == 0 ? 300.0 : 60.0};
  };
  constexpr double kTruth = 120;
  constexpr int kRuns = 200;
  int covered = 0;
  for (int run = 0; run < kRuns; ++run) {
    RateEstimator estimator;
    for (int cycle = 0; cycle < 30; ++cycle) {
      rig.vm.sleep_until(rig.vm.now() + 1s);
      for (const Sample& sample : monitor.run_cycle({}).samples) {
        estimator.add(sample.by_color, sample.exposure, rig.vm.now(), Smoothing{}.half_life);
      }
    }
    const Rate rate = estimator.rate_since({}).value();
    covered += std::abs(rate.per_second - kTruth) <= rate.uncertainty ? 1 : 0;
  }
  RecordProperty("covered_of_200", covered);
  EXPECT_GE(covered, 0.90 * kRuns);
  EXPECT_LE(covered, 0.99 * kRuns);
}

}  // namespace
}  // namespace cachex
