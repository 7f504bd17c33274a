// What the architecture fixes. Nothing else in cachex knows these numbers or names.
#pragma once

#include <cstddef>

namespace cachex {

inline constexpr std::size_t kLineBytes = 64;
// An arm64 kernel's pages may have 16 or 64 KiB. Each such page counts as several of these, which
// only what needs colors would mind.
inline constexpr std::size_t kPageBytes = 4096;
inline constexpr std::size_t kLinesPerPage = kPageBytes / kLineBytes;
inline constexpr std::size_t kPagesPerHugePage = 512;
// Linux gives a program no address with more bits, unless it asks for one.
inline constexpr unsigned kAddressBits = 48;

#if defined(__x86_64__)
inline constexpr bool kIsX86 = true;
#else
inline constexpr bool kIsX86 = false;
#endif
inline constexpr const char* kColorsNeedX86 = "page colors need an x86-64 CPU";

}  // namespace cachex
