// One Prime+Probe window, as the batch that crosses the seam.
#pragma once

#include <optional>
#include <vector>

#include "machine/addresses.h"

namespace cachex {

// The vCPU that does the timing, and perhaps another core of its LLC that loads the same lines.
struct Crew {
  CpuId main{};
  std::optional<CpuId> helper = std::nullopt;
};

struct Access {
  enum class Kind { kTouch, kFlush, kDemote };
  Kind kind;
  Pages pages;
  Slots slots;
};

// Runs `accesses` on a Core, or on anything with its touch, flush and demote.
void perform(auto& core, std::span<const Access> accesses) {
  for (const Access& access : accesses) {
    if (access.kind == Access::Kind::kFlush) {
      core.flush(access.pages, access.slots);
    } else if (access.kind == Access::Kind::kDemote) {
      core.demote(access.pages, access.slots);
    } else {
      core.touch(access.pages, access.slots);
    }
  }
}

// Lines that are timed in a known state, for other timings to be held against.
struct Reference {
  std::vector<Access> before;
  std::vector<Line> lines;
  std::size_t timings = 1;  // of equal chains

  // `ticks` must have room for the timings.
  void take(auto& core, std::span<Ticks> ticks) const {
    perform(core, before);
    core.time(lines, ticks);
  }
};

// Two rounds of prime, wait and probe on the same lines: first without the wait, then with it.
// More priming comes before both, since a cold start would make the first round lose more.
struct WindowPlan {
  // Other work is held off the crew and `others` for at most `limit`, all told.
  struct Pause {
    std::vector<CpuId> others;
    Duration limit{};
  };

  Crew crew;
  std::optional<Pause> pause;  // without one, the prober sleeps through the wait
  std::vector<Access> prime;
  int warm_ups = 1;
  std::vector<Access> after_wait;    // second round only: a known loss, to check the probe by
  std::vector<Access> before_probe;  // warms the TLB
  std::vector<Line> probe;
  std::size_t lines_per_timing = 1;
  std::vector<Reference> references;  // are taken after each probe
  Duration wait{};
  // The longest that one of the crew spins for the other, which may have lost its vCPU.
  Duration longest_spin = std::chrono::milliseconds(2);
};

struct Round {
  std::vector<Ticks> ticks;  // of each probed line or chain
  std::vector<std::vector<Ticks>> references;
  Duration exposure{};  // from the middle of priming to the middle of probing

  void make_room_for(const WindowPlan& plan) {
    ticks.resize(plan.probe.size() / plan.lines_per_timing);
    for (const Reference& reference : plan.references) {
      references.emplace_back(reference.timings);
    }
  }
};

struct WindowResult {
  bool undisturbed = false;  // if false, only `work` and `paused` are valid
  Round zero;
  Round waited;
  bool guest_idle = false;  // no task but ours ran on any vCPU
  Duration work{};          // what priming and probing need of a pause; set once that is known
  Duration paused{};        // from the first vCPU held to the last released
};

}  // namespace cachex
