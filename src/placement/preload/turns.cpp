#include "placement/preload/turns.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <charconv>
#include <cstdlib>

#include "machine/arch/system_calls.h"
#include "placement/preload/mover.h"

namespace cachex::preload {
namespace {

constinit Turn turn{};
constinit std::atomic<Duration::rep> worked_since_turn = 0;
constinit std::atomic<Duration::rep> rest = 0;
constinit std::atomic<bool> is_in_turn = false;
constinit std::atomic<bool> has_ended = true;
constinit std::atomic<std::uint64_t> known_goal = 0;
// A ring, in which threads may overwrite each other's entries.
constinit std::array<std::atomic<std::uint32_t>, Sightings{}.size()> sightings{};
constinit std::atomic<std::size_t> sighting_count = 0;
alignas(16) constinit std::array<std::byte, 64 * 1024> movers_stack{};

// Takes a number, and the character after it, off the front of `text`.
std::uint64_t take_number(std::string_view& text) {
  std::uint64_t number = 0;
  const char* end = std::from_chars(text.begin(), text.end(), number).ptr;
  text.remove_prefix(std::min<std::size_t>(end - text.begin() + 1, text.size()));
  return number;
}

std::string_view text_after(std::string_view text, std::string_view key) {
  const std::size_t found = text.find(key);
  text.remove_prefix(found == std::string_view::npos ? text.size() : found + key.size());
  return text;
}

struct OwnStatus {
  std::uint64_t seccomp_filters = 0;
  bool can_spare_timers = false;
};

// It makes only calls that the loader has just made, so no seccomp filter can object.
OwnStatus read_own_status() {
  const long file = sys(SYS_openat, AT_FDCWD, "/proc/self/status", O_RDONLY | O_CLOEXEC);
  if (file < 0) {
    return {};
  }
  std::array<char, 4096> buffer;
  const long length = sys(SYS_read, file, buffer.data(), buffer.size());
  sys(SYS_close, file);
  const std::string_view status(buffer.data(), std::max(length, 0L));
  std::string_view filters = text_after(status, "\nSeccomp_filters:\t");
  // Each timer counts against the user's limit on pending signals, as the program's own do.
  std::string_view signals = text_after(status, "\nSigQ:\t");
  const std::uint64_t pending = take_number(signals);
  const bool is_whole = status.find("\nCpus_allowed:") != std::string_view::npos;
  return {take_number(filters), is_whole && 2 * pending + 16 < take_number(signals)};
}

// If the program has unshared its PID namespace, the mover would be the first process of the new
// one. Its exit would end that namespace, and the program's next fork would fail. A seccomp filter
// of the program's own could kill the mover, or this thread.
bool may_start_mover() {
  struct stat status{};
  return (sys(SYS_prctl, PR_GET_SECCOMP) > 0) == (turn.plan->seccomp_filters > 0) &&
         sys(SYS_newfstatat, AT_FDCWD, "/proc/thread-self/ns/pid_for_children", &status, 0) == 0 &&
         status.st_ino == turn.plan->pid_namespace;
}

// The mover is a process, so that a fault ends only it. It sends no SIGCHLD, and wait() does not
// show it.
void run_mover() {
  constexpr long kFlags = CLONE_VM | CLONE_VFORK | CLONE_FILES | CLONE_UNTRACED;
  const long mover = clone_into(kFlags, movers_stack.end(), [] { be_mover(turn); });
  if (mover > 0) {
    sys(SYS_wait4, mover, nullptr, __WCLONE, nullptr);
  }
}

void note_sighting(std::uint32_t sighting) {
  sightings[sighting_count++ % sightings.size()].store(sighting, std::memory_order_relaxed);
}

// Notes each block that some register may point into, once.
void note_addresses(std::span<const std::uintptr_t> registers) {
  note_sighting(kSightingOfTick);
  for (std::size_t i = 0; i < registers.size(); ++i) {
    const std::uintptr_t block = registers[i] / kSightedBytes;
    if (block > kSightingOfTick && registers[i] >> kAddressBits == 0 &&
        std::ranges::none_of(registers.first(i), [&](std::uintptr_t other) {
          return other / kSightedBytes == block;
        })) {
      note_sighting(block);
    }
  }
}

void take_turn() {
  const Instant start = now();
  turn.greeting.process = static_cast<int>(sys(SYS_getpid));
  turn.greeting.worked = Duration(worked_since_turn.exchange(0));
  for (std::size_t i = 0; i < sightings.size(); ++i) {
    turn.greeting.sightings[i] = sightings[i].exchange(0, std::memory_order_relaxed);
  }
  known_goal = turn.plan->goal.load();
  turn.rest = std::nullopt;
  if (may_start_mover()) {
    run_mover();
  }
  turn.greeting.held = now() - start;
  // If the keeper did not say how long to rest, the rest is long enough to make up for the time
  // that the turn wasted.
  constexpr int kWorkPerFailedTurn = 50;
  rest =
      turn.rest.value_or(turn.plan->first_rest + kWorkPerFailedTurn * turn.greeting.held).count();
}

}  // namespace

bool join_keeper() {
  const char* variable = secure_getenv(kPlanVariable);
  std::string_view text = variable != nullptr ? variable : "";
  const std::uint64_t segment = take_number(text);
  turn.greeting.token = take_number(text);
  const std::uint64_t seccomp_filters = take_number(text);
  const OwnStatus status = read_own_status();
  if (variable == nullptr || !status.can_spare_timers ||
      status.seccomp_filters != seccomp_filters) {
    return false;
  }
  const long address = sys(SYS_shmat, segment, nullptr, SHM_RDONLY);
  if (is_error(address)) {
    return false;
  }
  turn.plan = reinterpret_cast<const PlacementPlan*>(address);
  if (turn.plan->version != PlacementPlan::kVersion) {
    sys(SYS_shmdt, address);
    return false;
  }
  has_ended = false;
  forget_parents_turns();
  return true;
}

void take_turn_if_due(Duration worked, std::span<const std::uintptr_t> registers) {
  note_addresses(registers);
  worked_since_turn += worked.count();
  const bool is_due = worked_since_turn >= rest || known_goal != turn.plan->goal;
  if (!is_due || !turn.plan->keeper_is_free || is_in_turn.exchange(true)) {
    return;
  }
  if (!has_ended) {
    take_turn();
  }
  is_in_turn = false;
}

void forget_parents_turns() {
  is_in_turn = false;
  if (!has_ended) {
    worked_since_turn = 0;
    known_goal = turn.plan->goal.load();
    rest = turn.plan->first_rest.count();
    turn.greeting.born = now();
    turn.greeting.held = {};
  }
}

void end_turns() {
  // A child of vfork or of a raw clone sees a turn that is not its own, and may never see it end.
  if (!has_ended.exchange(true)) {
    while (is_in_turn && turn.greeting.process == sys(SYS_getpid)) {
      sys(SYS_sched_yield);
    }
  }
}

bool turns_have_ended() { return has_ended; }

}  // namespace cachex::preload
