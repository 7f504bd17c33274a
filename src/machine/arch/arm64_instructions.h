// Include instructions.h, not this.
#pragma once

namespace cachex::instructions {

// The counter runs at 25 MHz to 1 GHz. It is scaled to about 1 GHz, so that ticks have much the
// same size on every CPU. Only its step differs.
inline std::uint64_t fenced_counter() {
  std::uint64_t count = 0;
  std::uint64_t hertz = 0;
  // DSB waits for earlier loads. The first ISB holds back the read, and the second later loads.
  asm volatile("dsb ld; isb; mrs %0, cntvct_el0; isb; mrs %1, cntfrq_el0"
               : "=r"(count), "=r"(hertz)
               :
               : "memory");
  return count * (hertz > 0 && hertz < 1'000'000'000 ? 1'000'000'000 / hertz : 1);
}

inline void load(std::uintptr_t address) { asm volatile("ldrb w9, [%0]" : : "r"(address) : "x9"); }

// Returns 0, but only once the load is done, so that the next address can depend on it. A core
// might know an AND with 0 for what it is, but not a shift.
inline std::uintptr_t load_zero(std::uintptr_t address) {
  std::uintptr_t zero = 0;
  asm volatile("ldrb %w0, [%1]; lsr %0, %0, #8" : "=r"(zero) : "r"(address));
  return zero;
}

inline bool has_overlapping_flush() { return true; }

// Linux lets every process do this. Whether it reaches the system's cache is up to the chip, so the
// calibration tests that.
inline void flush(std::uintptr_t address, bool /*overlapping*/) {
  asm volatile("dc civac, %0" : : "r"(address) : "memory");
}

inline bool has_demote() { return false; }
inline void demote(std::uintptr_t /*address*/) {}

// A multiplication takes two to four cycles, by the core. These three take one each on all.
inline void clock_in_turn(std::uint64_t rounds) {
  std::uint64_t value = 3;
  asm volatile(
      ".p2align 6; 1: .rept %c2; add %0, %0, %1; eor %0, %0, %1; sub %0, %1, %0; .endr;"
      "subs %1, %1, #1; b.ne 1b"
      : "+r"(value), "+r"(rounds)
      : "i"(kStepsPerRound)
      : "cc");
}

// Each step waits for the last, and takes one cycle.
inline void xor_in_turn(std::uint64_t rounds) {
  std::uint64_t value = 1;
  asm volatile(".p2align 6; 1: .rept %c2; eor %0, %0, %1; .endr; subs %1, %1, #1; b.ne 1b"
               : "+r"(value), "+r"(rounds)
               : "i"(kStepsPerRound)
               : "cc");
}

// Six steps at a time are independent, which fills the core.
inline void xor_side_by_side(std::uint64_t rounds) {
  asm volatile(
      ".p2align 6; 1: .rept %c1; eor x9, x9, %0; eor x10, x10, %0; eor x11, x11, %0;"
      "eor x12, x12, %0; eor x13, x13, %0; eor x14, x14, %0; .endr; subs %0, %0, #1; b.ne 1b"
      : "+r"(rounds)
      : "i"(kStepsPerRound / 6)
      : "cc", "x9", "x10", "x11", "x12", "x13", "x14");
}

inline void finish_loads() { asm volatile("dsb ld" : : : "memory"); }
inline void finish_flushes() { asm volatile("dsb sy; isb" : : : "memory"); }

}  // namespace cachex::instructions
