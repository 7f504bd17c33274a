// The small value types that every layer speaks in.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>

namespace cachex {

inline constexpr std::size_t kLineBytes = 64;
inline constexpr std::size_t kPageBytes = 4096;
inline constexpr std::size_t kLinesPerPage = kPageBytes / kLineBytes;
inline constexpr std::size_t kMiB = std::size_t{1} << 20;

enum class CpuId : int {};
enum class Page : std::uintptr_t {};  // virtual address of a page
enum class Line : std::uintptr_t {};  // virtual address of a cache line
using Slot = std::uint8_t;            // which of a page's 64 lines
using Ticks = std::uint32_t;          // a latency, in units of the CPU's time stamp counter

using Pages = std::span<const Page>;
using Lines = std::span<const Line>;
using Slots = std::span<const Slot>;

using Duration = std::chrono::nanoseconds;
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;

constexpr int number(CpuId cpu) { return static_cast<int>(cpu); }

constexpr Line line_of(Page page, Slot slot) {
  return Line{static_cast<std::uintptr_t>(page) + slot * kLineBytes};
}

constexpr double seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

constexpr Duration scaled(Duration duration, double factor) {
  return std::chrono::duration_cast<Duration>(duration * factor);
}

template <typename T>
constexpr double ratio(T part, T whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

// A span of one element.
template <typename T>
constexpr std::span<const T> just(const T& element) {
  return {&element, 1};
}

}  // namespace cachex
