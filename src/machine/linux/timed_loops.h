#pragma once

#include <algorithm>
#include <optional>

#include "machine/addresses.h"
#include "machine/arch/instructions.h"
#include "machine/core_look.h"
#include "machine/linux/counter.h"

namespace cachex {

// Takes a look at the calling thread's core. It times the clock before and after the loop, and
// gives nothing if the two differ, as after an interrupt or a change of the clock.
inline std::optional<CoreLook> look_at_core(Loop loop) {
  using namespace instructions;
  // A step of the timer must be a small part of each loop's time.
  const std::uint64_t length = last_counter_step() > kCoarsestForSingleLines ? 8 : 1;
  const std::uint64_t clock_rounds = 32 * length;
  constexpr double kMostChange = 1.03;
  const auto ticks_of = [](auto&& work) {
    const std::uint64_t start = fenced_ticks();
    work();
    return static_cast<double>(fenced_ticks() - start);
  };
  const auto run_loop = loop == Loop::kWide ? xor_side_by_side : xor_in_turn;
  const std::uint64_t rounds = (loop == Loop::kWide ? 200 : 100) * length;
  // The first pass of each brings its code into the caches.
  clock_in_turn(2);
  run_loop(8);
  const double timer = std::min({ticks_of([] {}), ticks_of([] {}), ticks_of([] {})});
  const double before = ticks_of([&] { clock_in_turn(clock_rounds); }) - timer;
  const double looped = ticks_of([&] { run_loop(rounds); }) - timer;
  const double after = ticks_of([&] { clock_in_turn(clock_rounds); }) - timer;
  const auto [shorter, longer] = std::minmax(before, after);
  if (shorter <= 0 || looped <= 0 || longer > kMostChange * shorter) {
    return std::nullopt;
  }
  const double cycle =
      shorter / static_cast<double>(clock_rounds * kStepsPerRound * kCyclesPerClockStep);
  return CoreLook{cycle, static_cast<double>(rounds * kStepsPerRound) * cycle / looped};
}

}  // namespace cachex
