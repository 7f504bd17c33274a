// Include instructions.h, not this.
#pragma once

#include <cpuid.h>

namespace cachex::instructions {

// RDTSCP is hidden from some guests.
inline std::uint64_t fenced_counter() {
  std::uint32_t low = 0;
  std::uint32_t high = 0;
  asm volatile("lfence; rdtsc; lfence" : "=a"(low), "=d"(high) : : "memory");
  return std::uint64_t{high} << 32U | low;
}

inline void load(std::uintptr_t address) {
  asm volatile("movzbl (%0), %%eax" : : "r"(address) : "eax");
}

// Returns 0, but only once the load is done, so that the next address can depend on it.
inline std::uintptr_t load_zero(std::uintptr_t address) {
  std::uintptr_t zero = 0;
  asm volatile("movzbl (%1), %k0; and $0, %k0" : "=r"(zero) : "r"(address) : "cc");
  return zero;
}

inline bool has_overlapping_flush() {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 && (ebx & bit_CLFLUSHOPT) != 0;
}

inline void flush(std::uintptr_t address, bool overlapping) {
  if (overlapping) {
    asm volatile("clflushopt (%0)" : : "r"(address) : "memory");
  } else {
    asm volatile("clflush (%0)" : : "r"(address) : "memory");
  }
}

inline bool has_demote() {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_CLDEMOTE) != 0;
}

// Asks for the line to be moved to the LLC. The CPU may ignore that.
inline void demote(std::uintptr_t address) {
  asm volatile("cldemote (%0)" : : "r"(address) : "memory");
}

inline void clock_in_turn(std::uint64_t rounds) {
  std::uint64_t value = 3;
  asm volatile(".p2align 6; 1: .rept %c2; imul %0, %0; .endr; dec %1; jnz 1b"
               : "+r"(value), "+r"(rounds)
               : "i"(kStepsPerRound)
               : "cc");
}

// Each step waits for the last, and takes one cycle.
inline void xor_in_turn(std::uint64_t rounds) {
  std::uint64_t value = 1;
  asm volatile(".p2align 6; 1: .rept %c2; xor %1, %0; .endr; dec %1; jnz 1b"
               : "+r"(value), "+r"(rounds)
               : "i"(kStepsPerRound)
               : "cc");
}

// Six steps at a time are independent, which fills the core. A sibling thread takes up to half.
inline void xor_side_by_side(std::uint64_t rounds) {
  // The registers are named, so that no build gets longer instructions than another.
  asm volatile(
      ".p2align 6; 1: .rept %c1; xor %k0, %%eax; xor %k0, %%ebx; xor %k0, %%edx; xor %k0, %%esi;"
      "xor %k0, %%edi; xor %k0, %%r8d; .endr; dec %0; jnz 1b"
      : "+c"(rounds)
      : "i"(kStepsPerRound / 6)
      : "cc", "rax", "rbx", "rdx", "rsi", "rdi", "r8");
}

inline void finish_loads() { asm volatile("lfence" : : : "memory"); }
inline void finish_flushes() { asm volatile("mfence; lfence" : : : "memory"); }

}  // namespace cachex::instructions
