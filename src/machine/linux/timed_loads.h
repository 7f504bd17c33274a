#pragma once

#include <algorithm>

#include "machine/addresses.h"
#include "machine/arch/instructions.h"

namespace cachex {

// Core's loads and flushes, on the calling thread. They need no C++ runtime.
struct TimedLoads {
  static void touch(Pages pages, Slots slots) {
    for (const Page page : pages) {
      for (const Slot slot : slots) {
        instructions::load(address(line_of(page, slot)));
      }
    }
    instructions::finish_loads();
  }

  static void flush(Pages pages, Slots slots) {
    for (const Page page : pages) {
      for (const Slot slot : slots) {
        instructions::flush(address(line_of(page, slot)), kOverlappingFlush);
      }
    }
    instructions::finish_flushes();
  }

  static void demote(Pages pages, Slots slots) {
    for (const Page page : kHasDemote ? pages : Pages{}) {
      for (const Slot slot : slots) {
        instructions::demote(address(line_of(page, slot)));
      }
    }
  }

  static void time(Lines lines, std::span<Ticks> ticks) {
    const std::size_t length = lines.size() / ticks.size();
    // Measuring the cost also warms the timer. A long chain would gain nothing from the result, and
    // a coarse timer would add a whole step of noise.
    const Ticks measured_cost = timer_cost();
    const Ticks cost = length > kLongestCorrectedChain ? kUsualTimerCost : measured_cost;
    for (std::size_t i = 0; i < ticks.size(); ++i) {
      const Lines chain = lines.subspan(i * length, length);
      // The list of addresses may have left the cache too.
      for (std::size_t at = 0; at < length; at += kLineBytes / sizeof(Line)) {
        instructions::load(reinterpret_cast<std::uintptr_t>(&chain[at]));
      }
      instructions::load(reinterpret_cast<std::uintptr_t>(&chain.back()));
      ticks[i] = std::max(time_chain(chain) + kUsualTimerCost, cost) - cost;
    }
  }

  static Ticks time_chain(Lines chain) {
    std::uintptr_t zero = 0;
    const std::uint64_t start = instructions::fenced_ticks();
    for (const Line line : chain) {
      zero = instructions::load_zero(address(line) + zero);
    }
    return static_cast<Ticks>(instructions::fenced_ticks() - start);
  }

 private:
  // A core's clock can drop by a third for milliseconds, and the timer's own cost then grows by as
  // much as lies between the L2 and the LLC. So timings are given as if that cost were always this.
  static constexpr Ticks kUsualTimerCost = 50;
  static constexpr std::size_t kLongestCorrectedChain = 8;

  // Measures what it costs to time an L1 hit. The first timing is slow, and warms the timer.
  static Ticks timer_cost() {
    Ticks least = ~Ticks{0};
    const Line hit{reinterpret_cast<std::uintptr_t>(&least)};
    for (int i = 0; i < 3; ++i) {
      least = std::min(least, time_chain(just(hit)));
    }
    return least;
  }

  // NOLINTNEXTLINE(bugprone-dynamic-static-initializers): it is set before any thread starts.
  static inline const bool kOverlappingFlush = instructions::has_overlapping_flush();
  // NOLINTNEXTLINE(bugprone-dynamic-static-initializers): so is this.
  static inline const bool kHasDemote = instructions::has_demote();

  static std::uintptr_t address(Line line) { return static_cast<std::uintptr_t>(line); }
};

}  // namespace cachex
