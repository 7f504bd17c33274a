// What the architecture fixes. Nothing else in cachex knows these numbers or names.
#pragma once

#include <elf.h>

#include <cstddef>
#include <string_view>

namespace cachex {

inline constexpr std::size_t kLineBytes = 64;
inline constexpr std::size_t kPageBytes = 4096;
inline constexpr std::size_t kLinesPerPage = kPageBytes / kLineBytes;
inline constexpr std::size_t kPagesPerHugePage = 512;
// Linux gives a program no address with more bits, unless it asks for one.
inline constexpr unsigned kAddressBits = 48;

inline constexpr std::string_view kArchitecture = "x86-64";
inline constexpr int kElfMachine = EM_X86_64;

}  // namespace cachex
