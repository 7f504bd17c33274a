// System calls without the C library. They leave errno alone, and no other preloaded library sees
// them, so they are safe in a signal handler, in the mover and after vfork.
#pragma once

#include <sys/syscall.h>

#include <bit>
#include <csignal>
#include <ctime>
#include <type_traits>

#include "base/units.h"

namespace cachex::preload {

// Returns the result, or minus the error's number.
inline long call_kernel(long number, long first = 0, long second = 0, long third = 0,
                        long fourth = 0, long fifth = 0, long sixth = 0) {
  register long r10 asm("r10") = fourth;
  register long r8 asm("r8") = fifth;
  register long r9 asm("r9") = sixth;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return number;
}

template <typename T>
long as_word(T value) {
  if constexpr (std::is_pointer_v<T> || std::is_null_pointer_v<T>) {
    return reinterpret_cast<long>(value);
  } else {
    return static_cast<long>(value);
  }
}

long sys(long number, auto... arguments) { return call_kernel(number, as_word(arguments)...); }

// Whether a call that returns an address has failed.
inline bool is_error(long result) { return result < 0 && result > -4096; }

inline Instant now() {
  timespec time{};
  sys(SYS_clock_gettime, CLOCK_MONOTONIC, &time);
  return Instant(std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec));
}

// Runs `function`, which must not return, in a new process on the given stack.
inline long clone_into(long flags, void* stack_top, void (*function)()) {
  long result = SYS_clone;
  asm volatile("syscall; test %%rax, %%rax; jnz 1f; xor %%ebp, %%ebp; call *%%rbx; 1:"
               : "+a"(result)
               : "D"(flags), "S"(stack_top), "b"(function)
               : "rcx", "r11", "memory");
  return result;
}

using SignalHandler = void (*)(int, siginfo_t*, void*);

// Takes a handler's last argument, and returns the general registers of the interrupted code.
inline std::span<const std::uintptr_t> registers_of(const void* context) {
  const mcontext_t& saved = static_cast<const ucontext_t*>(context)->uc_mcontext;
  return {reinterpret_cast<const std::uintptr_t*>(saved.gregs), REG_RIP};
}

// The kernel's struct sigaction.
struct SignalAction {
  SignalHandler handler;
  unsigned long flags;
  void (*restorer)();
  std::uint64_t blocked;
};

// The handler runs with every signal blocked.
void handle_signal(int signal, SignalHandler handler, unsigned long flags);
SignalHandler handler_of(int signal);

}  // namespace cachex::preload
