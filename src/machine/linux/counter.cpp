#include "machine/linux/counter.h"

#include "base/quantile.h"
#include "machine/arch/instructions.h"
#include "os/futex.h"

namespace cachex {
namespace {

std::atomic<Duration> measured_step{};

// Times delays that differ by a few cycles each. Their timings can only be whole steps apart, so
// the widest gap between two is one step.
std::uint64_t widest_gap() {
  constexpr std::uint64_t kDelays = 128;
  constexpr std::size_t kPasses = 4;
  std::vector<std::uint64_t> timings;
  timings.reserve(kPasses * kDelays);
  for (std::size_t i = 0; i < kPasses * kDelays; ++i) {
    const std::uint64_t start = instructions::fenced_ticks();
    for (std::uint64_t turn = 0; turn < 4 * (i % kDelays); ++turn) {
      asm volatile("");
    }
    timings.push_back(instructions::fenced_ticks() - start);
  }
  std::ranges::sort(timings);
  // A counter that is slower than all of the delays shows only in the few that it steps in.
  const auto first_step = std::ranges::upper_bound(timings, 0U);
  std::uint64_t widest = timings.front() == 0 && first_step != timings.end() ? *first_step : 0;
  // The slowest quarter has the interrupts.
  for (std::size_t i = 1; i < timings.size() * 3 / 4; ++i) {
    widest = std::max(widest, timings[i] - timings[i - 1]);
  }
  return widest;
}

}  // namespace

double measure_ticks_per_second() {
  constexpr Duration kSpan = std::chrono::microseconds(150);
  // Reads both clocks at one moment. Of a few tries, the tightest has had no interrupt.
  const auto both = [] {
    std::array<std::tuple<std::uint64_t, std::uint64_t, Instant>, 4> tries;
    for (auto& [took, ticks, time] : tries) {
      ticks = instructions::fenced_ticks();
      time = steady_now();
      took = instructions::fenced_ticks() - ticks;
    }
    const auto [took, ticks, time] = std::ranges::min(tries);
    return std::pair(ticks + took / 2, time);
  };
  // The median is spared by a move to a vCPU whose counter differs.
  std::vector<double> rates(3);
  std::ranges::generate(rates, [&] {
    const auto [first_ticks, start] = both();
    spin_until(start + kSpan, [] { return false; });
    const auto [last_ticks, end] = both();
    return static_cast<double>(last_ticks - first_ticks) / seconds(end - start);
  });
  return median(rates);
}

Duration measure_counter_step() {
  // Noise only widens a gap.
  const std::uint64_t ticks = std::min({widest_gap(), widest_gap(), widest_gap()});
  const Duration step =
      scaled(std::chrono::seconds(1), static_cast<double>(ticks) / measure_ticks_per_second());
  measured_step = step;
  return step;
}

Duration last_counter_step() { return measured_step; }

}  // namespace cachex
