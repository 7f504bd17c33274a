// Pages and cache lines, by their virtual addresses.
#pragma once

#include "base/units.h"
#include "machine/arch/sizes.h"

namespace cachex {

enum class Page : std::uintptr_t {};
enum class Line : std::uintptr_t {};
using Slot = std::uint8_t;    // which of a page's lines
using Ticks = std::uint32_t;  // a latency, in units of the CPU's time stamp counter

// A timer with longer steps cannot tell one hit from one miss with room to spare.
inline constexpr Duration kCoarsestForSingleLines = std::chrono::nanoseconds(20);

using Pages = std::span<const Page>;
using Lines = std::span<const Line>;
using Slots = std::span<const Slot>;

constexpr Line line_of(Page page, Slot slot) {
  return Line{static_cast<std::uintptr_t>(page) + slot * kLineBytes};
}

}  // namespace cachex
