#include "simulator/cpu_models.h"

#include "simulator/simulated_core.h"

namespace cachex::sim {
namespace {

CpuModel intel(std::string name, std::size_t slices) {
  return {.name = std::move(name),
          .slices = slices,
          .fetches_line_pairs = true,
          .latencies = {.cold_timer = 40}};
}

}  // namespace

CpuModel skylake(std::size_t slices) { return intel("Skylake" + std::to_string(slices), slices); }

CpuModel ice_lake() {
  CpuModel model = intel("IceLake", 32);
  model.l2_ways = 20;
  model.llc_ways = 12;
  return model;
}

CpuModel sapphire_rapids() {
  CpuModel model = intel("SapphireRapids", 56);
  model.colors = 32;
  model.llc_ways = 15;
  model.l2_policy = Policy::kQuadAge;
  return model;
}

// With a larger L2 than the real one, whose 8 colors of 8 ways the toy covers.
CpuModel broadwell() {
  CpuModel model = intel("InclusiveLlc", 8);
  model.llc_ways = 16;
  model.inclusion = Inclusion::kInclusive;
  model.l2_policy = Policy::kLru;
  return model;
}

CpuModel zen(int generation) {
  return {.name = "Zen" + std::to_string(generation),
          .colors = generation == 4 ? 32U : 16U,
          .l2_ways = generation == 5 ? 16U : 8U,
          .comb_width = generation == 5 ? 4U : 8U,
          .llc_ways = 16,
          .slices = generation == 2 ? 4U : 8U,
          .sets_per_slice = 4096,
          .inclusion = Inclusion::kVictim,
          .l2_policy = Policy::kLru,
          .llc_policy = generation == 2 ? Policy::kSloppyLru : Policy::kLru,
          .learns_page_patterns = true,
          .hidden_miss_share = generation == 5 ? 0.1 : 0,
          .latencies = {.timer = 56,
                        .timer_step = 24.5,
                        .l1 = 3,
                        .l2 = 12,
                        .llc = 38,
                        .llc_spread = 8,
                        .dram = 240,
                        .llc_transfer = 70,
                        .far_transfer = 450}};
}

CpuModel neoverse(double counter_hertz, std::size_t l2_mebibytes) {
  return {.name = "Neoverse",
          .colors = 32 * l2_mebibytes,
          .l2_ways = 8,
          .llc_ways = 16,
          .slices = 8,
          .sets_per_slice = 4096,
          .inclusion = Inclusion::kVictim,
          .l2_policy = Policy::kRandom,
          .llc_policy = Policy::kRandom,
          .latencies = {.timer = 60,
                        .timer_step = kTicksPerSecond / counter_hertz,
                        .l2 = 11,
                        .llc = 60,
                        .llc_spread = 40,
                        .dram = 230,
                        .llc_transfer = 140,
                        .far_transfer = 800},
          .hertz = 2.5e9,
          .operations_per_cycle = 2.9,
          .is_x86 = false};
}

CpuModel toy() {
  CpuModel model = zen(3);
  model.name = "Toy";
  model.colors = 8;
  model.comb_width = 2;
  model.llc_ways = 8;
  model.slices = 4;
  model.latencies.timer_step = 1;
  return model;
}

CpuModel toy_with_helper() {
  CpuModel model = intel("ToyWithHelper", 8);
  model.colors = 8;
  model.l2_ways = 8;
  model.llc_ways = 8;
  return model;
}

CpuModel favoring_reuse(CpuModel model) {
  model.spare_lives = 3;
  return model;
}

std::vector<CpuModel> real_geometries() {
  return {skylake(20), skylake(28), ice_lake(), sapphire_rapids(), broadwell(), zen(2),
          zen(3),      zen(4),      zen(5)};
}

}  // namespace cachex::sim
