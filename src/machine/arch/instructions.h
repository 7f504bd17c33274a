// The instructions that time, load, flush and compute. Each architecture's file has the same names.
#pragma once

#include <cstdint>

namespace cachex::instructions {

// The three loops do this many steps a round. In the clock's, each step waits for the last and
// takes a fixed number of cycles, so a sibling thread hardly slows it.
inline constexpr std::uint64_t kStepsPerRound = 48;
inline constexpr std::uint64_t kCyclesPerClockStep = 3;

}  // namespace cachex::instructions

#if defined(__x86_64__)
#include "machine/arch/x86_instructions.h"
#elif defined(__aarch64__)
#include "machine/arch/arm64_instructions.h"
#else
#error "cachex runs on x86-64 and arm64"
#endif

namespace cachex::instructions {

// Waits for earlier loads, and holds back later ones.
inline std::uint64_t fenced_ticks() {
#ifdef CACHEX_COARSE_TICKS
  // Only a benchmark is built so, to try the timing of chains on a real CPU.
  return fenced_counter() / CACHEX_COARSE_TICKS * CACHEX_COARSE_TICKS;
#else
  return fenced_counter();
#endif
}

}  // namespace cachex::instructions
