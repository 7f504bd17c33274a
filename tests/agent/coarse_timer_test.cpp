// The sensors on CPUs where only chains of loads can be timed.
#include <gmock/gmock.h>

#include "agent/doctor.h"
#include "agent/one_reading.h"
#include "report/wording.h"
#include "support/scenario.h"

namespace cachex {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

class ChainHost : public Scenario {
 public:
  ChainHost(sim::CpuModel model, double neighbor_rate, sim::Layout layout = {})
      : Scenario(std::move(model), layout) {
    sensors = all_sensors();
    vm.neighbors = [neighbor_rate](int, Instant) { return sim::Pressure{neighbor_rate}; };
  }
};

void expect_true_retention_and_rate(const sim::CpuModel& cpu, double rate) {
  SCOPED_TRACE(testing::Message() << "step " << cpu.latencies.timer_step << ", rate " << rate);
  ChainHost host(cpu, rate);
  // A low rate loses few lines in a window, so its noise needs a long average.
  host.settings.smoothing.half_life = 100s;
  const Snapshot last = host.run_for(rate < 100 ? 200s : 40s);
  EXPECT_NEAR(seconds(last.llcs.at(0).retention.value().age) * rate / std::log(2), 1, 0.15);
  EXPECT_NEAR(all_causes(last) / rate, 1, 0.15);
  EXPECT_NEAR(neighbors(last) / rate, 1, 0.15);
  EXPECT_NEAR(seconds(last.llcs.at(0).memory_latency.value()) * sim::kTicksPerSecond, 260, 26);
  EXPECT_EQ(last.llcs.at(0).method, RateMethod::kLoneLines);
  EXPECT_EQ(last.totals.failures, ProbeTotals{}.failures);
}

TEST(Chains, GiveRetentionAndRatesWithTheSlowestCounter) {
  expect_true_retention_and_rate(sim::neoverse(25e6), 200);
}

TEST(Chains, WorkOnEveryGeometry) {
  for (const sim::CpuModel& cpu :
       {sim::neoverse(25e6), sim::neoverse(121.875e6), sim::neoverse(1e9), sim::neoverse(1e9, 2)}) {
    for (const double rate : {60.0, 800.0}) {
      expect_true_retention_and_rate(cpu, rate);
    }
  }
}

TEST(Chains, AnArmCpuHasSignalsAndTopologyButNoEstimateAndNoColors) {
  ChainHost host(sim::neoverse(25e6), 300, {2, 2});
  host.keep_busy(0);
  const Snapshot last = host.run_for(30s);
  EXPECT_EQ(last.topology.domains.size(), 2);
  EXPECT_EQ(last.topology.core_of.at(CpuId{1}), CpuId{1});
  // Three integer units are all that this core has, and no sign of a sibling.
  EXPECT_EQ(last.cores.at(CpuId{0}).sibling_busy, 0);
  EXPECT_NEAR(last.signals[kCache].value(), 0.66, 0.1);
  EXPECT_GT(last.signal_seconds[kCache], 0);
  EXPECT_FALSE(last.slowdown || last.latest_slowdown || last.geometry);
  EXPECT_FALSE(last.sensors.contains(kPrimeProbe));
  EXPECT_THAT(last.no_colors.value().cause, HasSubstr("x86-64"));
  EXPECT_THAT(host_verdict(last).at(1), HasSubstr("no weights"));
}

TEST(Chains, AnX86CpuWithACoarseTimerKeepsItsEstimate) {
  sim::CpuModel cpu = sim::toy();
  cpu.latencies.timer_step = 100;
  const Snapshot last = ChainHost(cpu, 200).run_for(10s);
  EXPECT_TRUE(last.slowdown.value().is_complete());
  EXPECT_THAT(last.no_colors.value().cause, HasSubstr("steps by 40 ns"));
}

TEST(Chains, OneReadingWaitsForNoEvictionSets) {
  sim::SimulatedMachine vm(sim::neoverse(25e6));
  const Instant began = vm.now();
  const auto reading = take_one_reading(
      vm, {}, 1s, Random(1), [](const std::string&) {}, [](const Snapshot&) { return true; });
  EXPECT_TRUE(reading.value().up());
  EXPECT_LT(vm.now() - began, 5s);
}

TEST(Chains, GiveNoReadingWhereAFlushDoesNotReachMemory) {
  sim::CpuModel cpu = sim::neoverse(25e6);
  cpu.latencies.dram = cpu.latencies.llc;
  cpu.latencies.dram_spread = cpu.latencies.llc_spread;
  ChainHost host(cpu, 200);
  const Snapshot last = host.run_for(10s);
  EXPECT_TRUE(std::ranges::none_of(host.history, &Snapshot::up));
  EXPECT_THAT(last.groundwork_failure.value().message(), HasSubstr("emulated CPU"));
}

TEST(Chains, TheDoctorNamesWhatAnArmCpuLacks) {
  sim::SimulatedMachine vm(sim::neoverse(25e6));
  std::map<std::string, Finding::Status> statuses;
  for (const Finding& finding : examine(vm, {}, Random(1))) {
    statuses[finding.check] = finding.status;
    EXPECT_NE(finding.status, Finding::Status::kFail) << finding.detail;
  }
  for (const char* check : {"core_sensor", "memory_sensor", "retention_sensor", "topology"}) {
    EXPECT_EQ(statuses.at(check), Finding::Status::kOk) << check;
  }
  EXPECT_EQ(statuses.at("eviction_sets"), Finding::Status::kLimited);
  EXPECT_EQ(statuses.at("slowdown"), Finding::Status::kLimited);
}

}  // namespace
}  // namespace cachex
