// Gives each thread a timer of its own CPU time, whose ticks lead to turns.
//
// The kernel fires such a timer on the thread's way back to user mode, so a tick interrupts no
// system call. Its signal is one that glibc keeps from programs, and ignores unless it has sent it
// itself.
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <cerrno>
#include <cstdarg>
#include <cstdlib>

#include "machine/arch/system_calls.h"
#include "placement/preload/next_function.h"
#include "placement/preload/turns.h"

// Only glibc has these. The library loads into a program that uses musl too, and does nothing
// there.
extern "C" [[gnu::weak]] const char* gnu_get_libc_version();
// NOLINTNEXTLINE(bugprone-reserved-identifier): pthread_atfork is only in glibc's static part.
extern "C" [[gnu::weak]] int __register_atfork(void (*)(), void (*)(), void (*)(), void*);

namespace cachex::preload {
namespace {

constexpr int kTickSignal = 32;
constexpr std::size_t kSignalStackBytes = 256 * 1024;

struct Ticker {
  std::atomic<bool> is_taken;
  std::atomic<bool> has_timer;
  int timer;
  int thread;
  // Ticks run on this stack, so that they cannot overflow the small stack of a coroutine. The next
  // thread that takes the ticker reuses it.
  void* signal_stack;
  void* (*routine)(void*);
  void* argument;
};

// Threads beyond this number take no turns.
constinit std::array<Ticker, 1024> tickers{};
constinit pthread_key_t own_ticker{};
constinit std::atomic<SignalHandler> glibcs_handler = nullptr;
constinit NextFunction<decltype(pthread_create)> next_pthread_create("pthread_create");
constinit NextFunction<decltype(pthread_cancel)> next_pthread_cancel("pthread_cancel");

void on_tick(int signal, siginfo_t* info, void* context) {
  if (info->si_code == SI_TIMER && info->si_value.sival_ptr == &tickers) {
    take_turn_if_due(kTick * (1 + info->si_overrun), registers_of(context));
  } else if (const SignalHandler other = glibcs_handler; as_word(other) > as_word(SIG_IGN)) {
    other(signal, info, context);
  }
}

void take_signal() {
  if (const SignalHandler current = handler_of(kTickSignal); current != on_tick) {
    glibcs_handler = current;
    handle_signal(kTickSignal, on_tick, SA_RESTART | SA_ONSTACK);
  }
}

Ticker* take_ticker() {
  for (Ticker& ticker : tickers) {
    if (!ticker.is_taken && !ticker.is_taken.exchange(true)) {
      return &ticker;
    }
  }
  return nullptr;
}

stack_t own_signal_stack() {
  stack_t stack{};
  sys(SYS_sigaltstack, nullptr, &stack);
  return stack;
}

// The program's own handlers may run on it too, so it has a guard page.
void provide_signal_stack(Ticker& ticker) {
  if ((own_signal_stack().ss_flags & SS_DISABLE) == 0) {
    return;
  }
  if (ticker.signal_stack == nullptr) {
    const long address = sys(SYS_mmap, nullptr, kSignalStackBytes, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (is_error(address)) {
      return;
    }
    sys(SYS_mprotect, address, kPageBytes, PROT_NONE);
    ticker.signal_stack = reinterpret_cast<void*>(address);
  }
  const stack_t stack{ticker.signal_stack, 0, kSignalStackBytes};
  sys(SYS_sigaltstack, &stack, nullptr);
}

// A program's own stack may be meant only for its last words, and be too small for anything else.
void set_timer_if_stack_allows(Ticker& ticker) {
  if (own_signal_stack().ss_size <
      2 * std::max<std::size_t>(getauxval(AT_MINSIGSTKSZ), kPageBytes)) {
    return;
  }
  sigevent event{};
  event.sigev_value.sival_ptr = &tickers;
  event.sigev_signo = kTickSignal;
  event.sigev_notify = SIGEV_THREAD_ID;
  event._sigev_un._tid = ticker.thread = static_cast<int>(sys(SYS_gettid));
  if (sys(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &ticker.timer) == 0) {
    constexpr itimerspec kEachTick{{0, kTick.count()}, {0, kTick.count()}};
    sys(SYS_timer_settime, ticker.timer, 0, &kEachTick, nullptr);
    ticker.has_timer = true;
  }
}

void start_ticking(Ticker& ticker) {
  if (!turns_have_ended() && pthread_setspecific(own_ticker, &ticker) == 0) {
    provide_signal_stack(ticker);
    set_timer_if_stack_allows(ticker);
  }
}

void delete_timer(Ticker& ticker) {
  if (ticker.has_timer && ticker.has_timer.exchange(false)) {
    sys(SYS_timer_delete, ticker.timer);
  }
}

void on_thread_exit(void* own) {
  Ticker& ticker = *static_cast<Ticker*>(own);
  if (turns_have_ended()) {
    return;
  }
  delete_timer(ticker);
  constexpr stack_t kNone{nullptr, SS_DISABLE, 0};
  if (own_signal_stack().ss_sp != ticker.signal_stack ||
      sys(SYS_sigaltstack, &kNone, nullptr) == 0) {
    ticker.is_taken = false;
  }
}

void* run_thread(void* own) {
  Ticker& ticker = *static_cast<Ticker*>(own);
  start_ticking(ticker);
  return ticker.routine(ticker.argument);
}

// A child has no timers, and only the thread that forked.
void on_fork() {
  forget_parents_turns();
  auto* own = static_cast<Ticker*>(pthread_getspecific(own_ticker));
  for (Ticker& ticker : tickers) {
    if (ticker.is_taken) {
      ticker.has_timer = false;
      ticker.is_taken = &ticker == own;
    }
  }
  if (own != nullptr) {
    start_ticking(*own);
  }
}

// Valgrind cannot start a mover, and cachex itself needs pages of every color.
bool may_take_turns() {
  const char* preloaded = secure_getenv("LD_PRELOAD");
  return gnu_get_libc_version != nullptr && preloaded != nullptr &&
         std::string_view(preloaded).find("vgpreload") == std::string_view::npos &&
         std::string_view(program_invocation_short_name) != "cachex";
}

[[gnu::constructor]] void start() {
  if (!may_take_turns() || pthread_key_create(&own_ticker, on_thread_exit) != 0 || !join_keeper()) {
    return;
  }
  take_signal();
  __register_atfork(nullptr, nullptr, on_fork, nullptr);
  start_ticking(*take_ticker());
}

// A seccomp filter may kill the program for any call that it does not expect, so ticks end before
// one is installed. libseccomp also makes calls that only test the kernel, with no filter.
// Ticks also end for a program that takes their signal, since they could be fatal then.
void before_call(long number, const std::array<long, 6>& words) {
  const bool by_prctl = number == SYS_prctl && static_cast<int>(words[0]) == PR_SET_SECCOMP;
  const bool by_seccomp =
      number == SYS_seccomp &&
      (static_cast<int>(words[0]) == SECCOMP_SET_MODE_FILTER
           ? words[2] != 0
           : static_cast<int>(words[0]) == SECCOMP_SET_MODE_STRICT && words[1] == 0);
  const bool takes_signal =
      number == SYS_rt_sigaction && static_cast<int>(words[0]) == kTickSignal && words[1] != 0;
  if ((by_prctl || by_seccomp || takes_signal) && !turns_have_ended()) {
    end_turns();
    std::ranges::for_each(tickers, delete_timer);
  }
}

long call_for_program(long number, const std::array<long, 6>& words) {
  before_call(number, words);
  // A thread that changes its signal stack gets no tick until the new one is known to be fit.
  auto* own = number == SYS_sigaltstack && words[0] != 0 && !turns_have_ended()
                  ? static_cast<Ticker*>(pthread_getspecific(own_ticker))
                  : nullptr;
  const bool changes_stack = own != nullptr && own->thread == sys(SYS_gettid);
  if (changes_stack) {
    delete_timer(*own);
  }
  const long result =
      call_kernel(number, words[0], words[1], words[2], words[3], words[4], words[5]);
  if (changes_stack) {
    set_timer_if_stack_allows(*own);
  }
  if (is_error(result)) {
    errno = static_cast<int>(-result);
    return -1;
  }
  return result;
}

}  // namespace
}  // namespace cachex::preload

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                              void* (*routine)(void*), void* argument) noexcept {
  using namespace cachex::preload;
  Ticker* ticker = turns_have_ended() ? nullptr : take_ticker();
  if (ticker == nullptr) {
    return next_pthread_create.get()(thread, attributes, routine, argument);
  }
  ticker->routine = routine;
  ticker->argument = argument;
  const int error = next_pthread_create.get()(thread, attributes, run_thread, ticker);
  if (error != 0) {
    ticker->is_taken = false;
  }
  return error;
}

// The first call makes glibc install its own handler for our signal, so we take the signal back.
extern "C" int pthread_cancel(pthread_t thread) {
  using namespace cachex::preload;
  const int error = next_pthread_cancel.get()(thread);
  if (!turns_have_ended()) {
    take_signal();
  }
  return error;
}

// These two go straight to the kernel. Allocators call them while they start, and looking up
// glibc's versions would then call the allocator again.
extern "C" long syscall(long number, ...) noexcept {
  std::array<long, 6> words{};
  va_list arguments;
  va_start(arguments, number);
  for (long& word : words) {
    word = va_arg(arguments, long);
  }
  va_end(arguments);
  return cachex::preload::call_for_program(number, words);
}

extern "C" int sigaltstack(const stack_t* stack, stack_t* earlier) noexcept {
  using namespace cachex::preload;
  return static_cast<int>(call_for_program(SYS_sigaltstack, {as_word(stack), as_word(earlier)}));
}

extern "C" int prctl(int option, ...) noexcept {
  std::array<long, 6> words{option};
  va_list arguments;
  va_start(arguments, option);
  for (long& word : std::span(words).subspan(1, 4)) {
    word = va_arg(arguments, long);
  }
  va_end(arguments);
  return static_cast<int>(cachex::preload::call_for_program(SYS_prctl, words));
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
