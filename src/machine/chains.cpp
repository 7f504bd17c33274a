#include "machine/chains.h"

#include <fmt/format.h>

#include <numeric>

namespace cachex {
namespace {

constexpr std::size_t kChainTrials = 64;
// Two sweeps of this many pages empty the largest L2, even if it replaces lines at random.
constexpr std::size_t kEmptyingPages = 1024;
// One level must be at least this much slower than the one before.
constexpr double kLeastContrast = 1.3;

}  // namespace

std::optional<Error> why_no_colors(Machine& machine) {
  const std::string remedy = "Everything that needs no colors works";
  // This is measured on every CPU, since looks at the core go by it too.
  const Duration step = machine.timer_step();
  if (!machine.advertised().is_x86) {
    return Error{Reason::kUnsupported, kColorsNeedX86, remedy};
  }
  if (step > kCoarsestForSingleLines) {
    return Error{Reason::kTimer,
                 fmt::format("the timer steps by {} ns, which is too coarse for page colors and "
                             "eviction sets",
                             step.count()),
                 remedy};
  }
  return std::nullopt;
}

double quick_mean(std::vector<Ticks> ticks) {
  std::ranges::sort(ticks);
  ticks.resize((ticks.size() + 1) / 2);
  return std::accumulate(ticks.begin(), ticks.end(), 0.0) / static_cast<double>(ticks.size());
}

Result<Calibration> calibrate_chains(Core& core, Pages pool, Random& random) {
  const Comb comb(Comb::kMaxWidth);
  // The sweep stays the same for several trials. Coming from memory, it would evict the targets.
  const Pages sweep = pool.first(kEmptyingPages);
  std::vector<Page> pages(pool.begin() + kEmptyingPages, pool.end());
  std::vector<Ticks> paces;
  std::vector<Ticks> l1;
  std::vector<Ticks> l2;
  std::vector<Ticks> llc;
  std::vector<Ticks> dram;
  std::vector<Ticks> after_narrow_sweep;
  for (std::size_t trial = 0; trial < kChainTrials && !core.expired(); ++trial) {
    random.shuffle(pages);
    const Pages targets = Pages(pages).first(kChainLines);
    const std::size_t base = trial * comb.bases() / kChainTrials;
    const Slots slot = comb.slots(base).first(1);
    std::array<Line, kChainLines> chain{};
    std::ranges::transform(targets, chain.begin(),
                           [&](Page page) { return line_of(page, slot[0]); });
    const auto record = [&](std::vector<Ticks>& level) {
      core.flush(targets, Comb::beside(base));
      core.time(chain, std::span(&level.emplace_back(), 1));
    };
    // The lines are loaded first, so that a flush that does nothing shows, as under emulation.
    core.touch(targets, slot);
    core.flush(targets, slot);
    record(dram);
    core.touch(sweep, comb.slots(base));
    core.touch(sweep, comb.slots(base));
    record(llc);
    record(l2);
    core.touch(sweep, slot);
    core.touch(sweep, slot);
    record(after_narrow_sweep);
    chain.fill(chain.back());
    record(l1);
    core.time(std::vector(kPaceLoads, chain.back()), std::span(&paces.emplace_back(), 1));
  }
  if (core.expired()) {
    return fail(
        Reason::kDisturbed, "calibration ran out of time",
        "Look for a CPU quota on cachex, or for an emulated CPU, which has no cache to measure");
  }
  const auto per_load = [&](const std::vector<Ticks>& level) {
    return (quick_mean(level) - quick_mean(l1)) / kChainLines + quick_mean(paces) / kPaceLoads;
  };
  // The widest comb is right however the L2 hashes a page's upper offset bits, but costs the most.
  const bool one_line_serves =
      quick_mean(after_narrow_sweep) > std::lerp(quick_mean(l2), quick_mean(llc), 0.85);
  const Calibration calibration{.comb = one_line_serves ? Comb(1) : comb,
                                .color_comb = comb,
                                .l2_ticks = per_load(l2),
                                .llc_ticks = per_load(llc),
                                .dram_ticks = per_load(dram),
                                .times_chains = true,
                                .hit_chain_per_pace = quick_mean(llc) / quick_mean(paces)};
  if (quick_mean(llc) <= kLeastContrast * quick_mean(l2) ||
      quick_mean(dram) <= kLeastContrast * quick_mean(llc)) {
    return fail(Reason::kTimer,
                fmt::format("cannot tell L2, LLC and DRAM apart: a load takes {:.0f}, {:.0f} and "
                            "{:.0f} ticks",
                            calibration.l2_ticks, calibration.llc_ticks, calibration.dram_ticks),
                "An emulated CPU cannot be measured: use a VM with hardware virtualization. On a "
                "real one, try again, and if that lasts, report it with the output of lscpu");
  }
  return calibration;
}

std::optional<ChainScale> ChainScale::of(const Calibration& calibration,
                                         std::span<const Ticks> misses,
                                         std::span<const Ticks> paces) {
  ChainScale scale;
  // A chain that took longer had an interrupt.
  scale.longest_ = 2.0 * std::ranges::min(misses);
  scale.miss_ = scale.mean_of(misses);
  scale.hit_ = calibration.hit_chain_per_pace * std::ranges::min(paces);
  return scale.miss_ > kLeastContrast * scale.hit_ ? std::optional(scale) : std::nullopt;
}

double ChainScale::cached_share(std::span<const Ticks> chains) const {
  return std::clamp((miss_ - mean_of(chains)) / (miss_ - hit_), -0.5, 1.5);
}

double ChainScale::mean_of(std::span<const Ticks> chains) const {
  double sum = 0;
  for (const Ticks ticks : chains) {
    sum += std::min<double>(ticks, longest_);
  }
  return sum / static_cast<double>(chains.size());
}

}  // namespace cachex
