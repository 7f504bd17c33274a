// Runs one Prime+Probe window. The prober primes its lines and probes them at once, which shows
// what is lost with no wait. Then it primes them again, waits, and probes again. In a pause, a
// thread spins on every other vCPU of the domain meanwhile, to hold the guest's work off. The
// window counts as disturbed if a thread came late, was preempted, or saw a gap in the clock.
#include "machine/linux/window_runner.h"

#include <algorithm>
#include <thread>

#include "machine/linux/real_core.h"

namespace cachex {
namespace {

using namespace std::chrono_literals;

// Longer than a timer interrupt. A longer gap is the host's doing, or a flood of interrupts.
constexpr Duration kLongestGap = 100us;
// How long the threads of a window may take to get their vCPUs.
constexpr Duration kPatience = 5ms;
// A thread needs this long to notice that a pause is over.
constexpr Duration kReleaseTime = 30us;
// Lets the thread that asked for the window fall asleep, so that an idle guest is seen to be idle.
constexpr Duration kSettleTime = 100us;
// The prober looks at the clock this often.
constexpr std::size_t kLinesPerStretch = 64;

// Notices whether the calling thread kept its vCPU, in the guest and on the host.
class Watch {
 public:
  Instant tick() {
    const Instant now = steady_now();
    stalled_ |= now - last_ > kLongestGap;
    return last_ = now;
  }
  // Call this after a sleep, so that the sleep does not count as a stall.
  void resume() { last_ = steady_now(); }
  [[nodiscard]] bool unbroken() const { return !stalled_ && preemptions() == preemptions_; }

 private:
  long preemptions_ = preemptions();
  Instant last_ = steady_now();
  bool stalled_ = false;
};

class WindowRun {
 public:
  WindowRun(const WindowPlan& plan, IdleWitness& witness)
      : link_(plan.longest_spin), plan_(plan), witness_(witness) {
    cpus_.push_back(plan.crew.main);
    if (plan.crew.helper) {
      cpus_.push_back(*plan.crew.helper);
    }
    if (plan.pause) {
      cpus_.insert(cpus_.end(), plan.pause->others.begin(), plan.pause->others.end());
    }
    left_at_.resize(cpus_.size());
    result_.zero.make_room_for(plan);
    result_.waited.make_room_for(plan);
  }

  WindowResult run(Workers& workers) && {
    const auto all_ran =
        workers.run(cpus_, plan_.pause ? Priority::kRealTime : Priority::kPrompt,
                    steady_now() + kPatience, [this](std::size_t index) { take_part(index); });
    result_.undisturbed = all_ran.value_or(false) && !disturbed_;
    if (plan_.pause && arrived_ > 0) {
      result_.paused = std::ranges::max(left_at_) - first_arrival_.load();
    }
    return std::move(result_);
  }

 private:
  void take_part(std::size_t index) {
    if (finished_) {
      return;
    }
    // The limit runs from the first arrival, and each thread leaves by it whatever the others do.
    Instant unset{};
    first_arrival_.compare_exchange_strong(unset, steady_now());
    const Instant deadline =
        first_arrival_.load() +
        (plan_.pause ? plan_.pause->limit - kReleaseTime : kPatience + 2 * plan_.wait);
    const bool held = index == 0 ? lead(deadline) : follow(index, deadline);
    left_at_[index] = steady_now();
    if (!held) {
      disturbed_ = true;
    }
  }

  bool follow(std::size_t index, Instant deadline) {
    const long preempted = preemptions();
    ++arrived_;
    if (index == 1 && plan_.crew.helper) {
      link_.serve(deadline);
    }
    if (!plan_.pause) {
      return preemptions() == preempted;
    }
    Watch watch;
    return spin_until(deadline, [&] { return watch.tick(), finished_.load(); }) &&
           watch.unbroken() && preemptions() == preempted;
  }

  bool lead(Instant deadline) {
    RealCore core(plan_.crew.helper ? &link_ : nullptr, deadline);
    ++arrived_;
    const Instant now = steady_now();
    const Duration patience = std::min((deadline - now) / 4, plan_.longest_spin / 2);
    const bool held = spin_until(now + patience, [&] { return arrived_ == cpus_.size(); }) &&
                      measure(core, deadline);
    finished_ = true;
    return held;
  }

  bool measure(RealCore& core, Instant deadline) {
    if (!plan_.pause) {
      std::this_thread::sleep_for(kSettleTime);
      witness_.begin(cpus_.size());
    }
    Watch watch;
    const Instant begun = watch.tick();
    for (int warm_up = 0; warm_up < plan_.warm_ups; ++warm_up) {
      prime(core, watch);
    }
    const Instant zero_primed = prime(core, watch);
    const Instant probe_start = watch.tick();
    result_.zero.exposure = probe(core, watch, result_.zero) - zero_primed;
    // Misses make the second probe slower than the first.
    const Duration probe_time = 2 * (watch.tick() - probe_start);
    const Instant primed = prime(core, watch);
    core.dismiss_helper();

    const Instant start = watch.tick();
    result_.work = start - begun + probe_time;
    if (plan_.pause) {
      const Instant end = std::min(start + plan_.wait, deadline - probe_time);
      if (end - start < plan_.wait / 4) {
        return false;
      }
      while (watch.tick() < end) {
      }
    } else {
      std::this_thread::sleep_for(plan_.wait);
      watch.resume();
    }
    perform(core, plan_.after_wait);
    result_.waited.exposure = probe(core, watch, result_.waited) - primed;
    if (core.expired() || !watch.unbroken()) {
      return false;
    }
    // Our own context switches are the prober's two, to sleep and to wake, and one as a helper
    // leaves.
    result_.guest_idle = !plan_.pause && witness_.idle_since_begin(1 + cpus_.size());
    return true;
  }

  // Returns the middle of the time that it took, as does probe().
  Instant prime(RealCore& core, Watch& watch) const {
    const Instant start = watch.tick();
    const std::span accesses(plan_.prime);
    constexpr std::size_t kStride = 8;
    for (std::size_t i = 0; i < accesses.size() && !core.expired(); i += kStride) {
      perform(core, accesses.subspan(i, std::min(kStride, accesses.size() - i)));
      watch.tick();
    }
    return start + (watch.tick() - start) / 2;
  }

  Instant probe(RealCore& core, Watch& watch, Round& round) const {
    // The helper must not warm anything: its part ends with priming.
    RealCore alone(nullptr, Instant::max());
    perform(alone, plan_.before_probe);
    const Instant start = watch.tick();
    const std::size_t length = plan_.lines_per_timing;
    const std::size_t stretch = kLinesPerStretch / length;
    for (std::size_t i = 0; i < round.ticks.size() && !core.expired(); i += stretch) {
      const std::size_t count = std::min(stretch, round.ticks.size() - i);
      core.time(Lines(plan_.probe).subspan(i * length, count * length),
                std::span(round.ticks).subspan(i, count));
      watch.tick();
    }
    const Instant middle = start + (watch.tick() - start) / 2;
    for (std::size_t i = 0; i < plan_.references.size(); ++i) {
      plan_.references[i].take(alone, round.references[i]);
      watch.tick();
    }
    return middle;
  }

  HelperLink link_;
  const WindowPlan& plan_;
  IdleWitness& witness_;
  std::vector<CpuId> cpus_;  // the prober, its helper, and those that are only held
  std::vector<Instant> left_at_;
  WindowResult result_;
  std::atomic<Instant> first_arrival_{};
  std::atomic<std::size_t> arrived_ = 0;
  std::atomic<bool> finished_ = false;
  std::atomic<bool> disturbed_ = false;
};

}  // namespace

WindowResult run_window(Workers& workers, IdleWitness& witness, const WindowPlan& plan) {
  return WindowRun(plan, witness).run(workers);
}

}  // namespace cachex
