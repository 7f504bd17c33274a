// The CPUs that the simulator can be. Geometries are those of real parts; slice hashes, policies
// and latencies are models of them, tuned to what Ice Lake-SP and Zen 3 were seen to do.
#pragma once

#include <ostream>
#include <string>
#include <vector>

namespace cachex::sim {

enum class Policy {
  kLru,
  kSloppyLru,  // sometimes takes the second oldest line, so a minimal set evicts unreliably
  kQuadAge,    // two bits of age a line, as on Intel
  kRandom,
};

enum class Inclusion {
  kVictim,        // holds what leaves an L2, until it is read again
  kNonInclusive,  // the same, but some lines skip it, and lines that two cores share stay
  kInclusive,
};

struct Latencies {
  unsigned timer = 40;  // ticks that a timing costs
  unsigned cold_timer = 0;
  double timer_step = 1;
  unsigned l1 = 4;
  unsigned l2 = 12;
  unsigned llc = 54;
  unsigned llc_spread = 46;  // the farthest slice is this much slower
  unsigned dram = 210;
  unsigned dram_spread = 80;
  double smt_transfer = 22;
  double llc_transfer = 160;
  double far_transfer = 330;
};

struct CpuModel {
  std::string name;
  std::size_t colors = 16;
  std::size_t l2_ways = 16;
  std::size_t comb_width = 1;
  std::size_t llc_ways = 11;
  std::size_t slices = 32;
  std::size_t sets_per_slice = 2048;
  Inclusion inclusion = Inclusion::kNonInclusive;
  Policy l2_policy = Policy::kSloppyLru;
  Policy llc_policy = Policy::kLru;
  bool fetches_line_pairs = false;
  bool learns_page_patterns = false;  // repeats, in a new page, the step last taken in another
  // The share of timed combs whose misses a prefetcher makes look like hits in the LLC.
  double hidden_miss_share = 0;
  Latencies latencies{};
  // A line that has been read again from the LLC survives this many foreign fills that pick it.
  std::uint8_t spare_lives = 0;
  bool has_demote = false;
  double hertz = 3e9;
  double operations_per_cycle = 3.9;  // with the core to itself
  bool is_x86 = true;

  [[nodiscard]] std::size_t llc_bytes() const { return slices * sets_per_slice * llc_ways * 64; }
  friend std::ostream& operator<<(std::ostream& out, const CpuModel& model) {
    return out << model.name;
  }
};

CpuModel skylake(std::size_t slices);
CpuModel ice_lake();
CpuModel sapphire_rapids();
CpuModel broadwell();
CpuModel zen(int generation);
// Its shared cache is exclusive, and both caches replace lines at random. No such CPU was measured.
CpuModel neoverse(double counter_hertz, std::size_t l2_mebibytes = 1);
// Small, for tests of logic rather than geometry.
CpuModel toy();
CpuModel toy_with_helper();
// With a cache that favors lines in use: half of them last for kReusedLife over the eviction rate.
CpuModel favoring_reuse(CpuModel model);
inline constexpr double kReusedLife = 3.67;

std::vector<CpuModel> real_geometries();

}  // namespace cachex::sim
