// The seam: all that the probe knows of hardware, time and threads. LinuxMachine implements it for
// users and the simulator for tests. Only one thread at a time makes calls on a Machine.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "machine/addresses.h"
#include "machine/core_look.h"
#include "machine/window.h"
#include "os/machine_facts.h"

namespace cachex {

// One vCPU, for the length of a batch. If its crew has a helper, the helper repeats every touch.
class Core {
 public:
  virtual ~Core() = default;

  // Loads the given slots of each page in turn, overlapping as far as the CPU can.
  virtual void touch(Pages pages, Slots slots) = 0;
  // Removes those lines from every cache.
  virtual void flush(Pages pages, Slots slots) = 0;
  // Asks the CPU to move those lines to the LLC. Most CPUs do nothing.
  virtual void demote(Pages pages, Slots slots) = 0;
  // Cuts `lines` into `ticks.size()` equal chains, and times each as dependent loads.
  virtual void time(Lines lines, std::span<Ticks> ticks) = 0;
  // Makes dependent loads of all lines of `pages`, round and round in one scattered order, from
  // where the last call stopped. Returns the mean ticks per load.
  virtual double chase(Pages pages, std::size_t loads) = 0;
  // Gives new pages of an Arena their memory.
  virtual void populate(Pages pages) = 0;
  // Gives nothing if the look was disturbed.
  virtual std::optional<CoreLook> look(Loop loop) = 0;
  virtual Instant now() = 0;
  // Leaves the vCPU to other work until then.
  virtual void sleep_until(Instant when) = 0;
  // True once the batch is past its deadline, has lost its helper or is told to stop. Timings mean
  // nothing then.
  virtual bool expired() = 0;
};

// Private memory whose pages are kept in place as far as the kernel allows.
class Arena {
 public:
  virtual ~Arena() = default;

  // Returns the addresses of new pages, which get their memory from Core::populate.
  virtual Result<std::vector<Page>> grow(std::size_t count) = 0;
  // Gives back all other pages.
  virtual void keep_only(Pages pages) = 0;
  // Pins the pages against migration and swap, and unpins all others. Returns how many it could.
  virtual std::size_t pin(Pages pages) = 0;
};

// Pages that other processes can map too, and a label that says what they are.
class SharedPages {
 public:
  virtual ~SharedPages() = default;

  [[nodiscard]] virtual Pages pages() const = 0;
  [[nodiscard]] virtual std::string label() const = 0;
  // Replaces what was published before, and gives back all pages but `keep`.
  virtual Result<> publish(const std::string& label, Pages keep) = 0;
};

struct Cpus {
  std::vector<CpuId> online;         // ascending
  std::vector<CpuId> allowed;        // those of them that we may run on
  std::vector<CpuId> tickless = {};  // set aside by nohz_full, for work that nothing may interrupt
  bool may_be_more = false;          // no file of the kernel's own listed the online ones

  bool operator==(const Cpus&) const = default;
};

// How long a cache line takes to travel between two vCPUs.
struct Transfer {
  enum class Outcome {
    kMeasured,
    kNeverTogether,  // the guest ran both threads, yet the host never ran both vCPUs at once
    kNotScheduled,   // the guest had other work for one of them
  };
  Outcome outcome = Outcome::kNotScheduled;
  double one_way_ticks = 0;
  Duration held{};  // the longest that either thread spun on its vCPU
};

inline Error no_thread(const std::string& why) {
  return {Reason::kSystem, "cannot start a thread: " + why,
          "Raise the limit on tasks (ulimit -u, or the cgroup's pids.max), or that on address "
          "space (ulimit -v)"};
}

class Machine {
 public:
  using Batch = std::function<void(Core& core, std::size_t crew_index)>;

  virtual ~Machine() = default;

  virtual Instant now() = 0;
  // Returns early, and false, once the machine is told to stop.
  virtual bool sleep_until(Instant when) = 0;

  virtual Cpus cpus() = 0;
  // Time spent on work since boot, by vCPU. Empty where the kernel's own count is hidden.
  virtual std::map<CpuId, Duration> busy_time() = 0;
  // Time for which the host has kept vCPUs waiting since boot, all told, if the kernel says.
  virtual std::optional<Duration> steal_time() = 0;
  // Measures the rate of the counter that Ticks come from.
  virtual double ticks_per_second() = 0;
  // Measures by how much that counter moves at a time.
  virtual Duration timer_step() = 0;
  virtual MemoryState memory() = 0;
  virtual Advertised advertised() = 0;

  virtual std::unique_ptr<Arena> new_arena() = 0;
  virtual Result<std::unique_ptr<SharedPages>> new_shared_pages(std::size_t count) = 0;
  // What this and other processes have published, the most widely shared first.
  virtual std::vector<std::unique_ptr<SharedPages>> published_pages() = 0;
  // Keeps a short text until the next boot, for later processes too, where there is a place for it.
  virtual void remember(const std::string& text) = 0;
  // Returns what this and other processes have asked to remember.
  virtual std::vector<std::string> recall() = 0;

  // Runs `batch` once on each crew, side by side and at normal priority. Crews share no vCPU.
  virtual Result<> run(std::span<const Crew> crews, Duration limit, const Batch& batch) = 0;
  // The same for short batches that sleep, and must get their vCPU back soon after they wake.
  virtual Result<> run_promptly(std::span<const Crew> crews, Duration limit,
                                const Batch& batch) = 0;
  // Has each of these vCPUs take a look at its core about that often, until the next call.
  virtual void watch_cores(const std::map<CpuId, Duration>& gaps) = 0;
  // Returns the looks since the last call.
  virtual std::map<CpuId, std::vector<CoreLook>> take_core_looks() = 0;
  // False in a sandbox that accepts an affinity and then runs the thread anywhere.
  virtual bool pins_threads() = 0;
  // Waits up to `patience` for both vCPUs, and holds other work off each for at most
  // `longest_hold`. If that is zero, it runs at normal priority.
  virtual Transfer transfer(CpuId first, CpuId second, Duration patience,
                            Duration longest_hold) = 0;
  virtual WindowResult window(const WindowPlan& plan) = 0;
};

}  // namespace cachex
