#include "machine/linux/linux_machine.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>

#include "machine/linux/anonymous_arena.h"
#include "machine/linux/counter.h"
#include "machine/linux/ping_pong.h"
#include "machine/linux/pinning.h"
#include "machine/linux/real_core.h"
#include "machine/linux/shared_file.h"
#include "machine/linux/window_runner.h"
#include "os/affinity.h"

namespace cachex {
namespace {

Result<std::unique_ptr<SharedPages>> create_in_first(std::span<const std::filesystem::path> paths,
                                                     std::size_t count) {
  Result<std::unique_ptr<SharedPages>> created = fail(Reason::kSystem, "no place to share pages");
  for (const std::filesystem::path& path : paths) {
    const std::filesystem::path directory = path.parent_path();
    const bool made = mkdir(directory.c_str(), 0755) == 0;
    created = create_shared_file(path, count);
    if (created) {
      break;
    }
    if (made) {
      rmdir(directory.c_str());
    }
  }
  return created;
}

}  // namespace

LinuxMachine::LinuxMachine(SystemFiles files, std::vector<std::filesystem::path> shared_paths)
    : files_(std::move(files)), shared_paths_(std::move(shared_paths)), witness_(files_.procfs) {}

std::vector<std::filesystem::path> LinuxMachine::default_shared_paths() {
  return {"/run/cachex/palette", fmt::format("/dev/shm/cachex-palette-{}", geteuid())};
}

std::filesystem::path LinuxMachine::memo_path(const std::filesystem::path& palette) {
  return palette.string() + ".best-seen";
}

void LinuxMachine::stop() {
  stopped_ = 1;
  futex_wake(stopped_);
}

bool LinuxMachine::sleep_until(Instant when) {
  while (stopped_ == 0 && now() < when) {
    futex_wait(stopped_, 0, when);
  }
  return stopped_ == 0;
}

Cpus LinuxMachine::cpus() {
  Cpus cpus{.online = files_.kernels_cpus(), .allowed = {}, .tickless = files_.tickless_cpus()};
  const Affinity affinity = Affinity::of_process();
  if (cpus.online.empty()) {
    cpus.may_be_more = true;
    // A container's files may number its vCPUs anew, but an affinity has the kernel's numbers.
    const std::vector<CpuId> listed = files_.online_cpus();
    for (int cpu = 0; cpu < kMaxCpus; ++cpu) {
      if (affinity.contains(CpuId{cpu}) || std::ranges::binary_search(listed, CpuId{cpu})) {
        cpus.online.push_back(CpuId{cpu});
      }
    }
  }
  std::ranges::copy_if(cpus.online, std::back_inserter(cpus.allowed),
                       [&](CpuId cpu) { return affinity.contains(cpu); });
  return cpus;
}

std::map<CpuId, Duration> LinuxMachine::busy_time() {
  // lxcfs counts only the container's work, and numbers its vCPUs anew.
  return is_kernels_own(files_.procfs / "stat") ? files_.busy_time() : std::map<CpuId, Duration>{};
}

std::optional<Duration> LinuxMachine::steal_time() {
  return is_kernels_own(files_.procfs / "stat") ? files_.steal_time() : std::nullopt;
}

double LinuxMachine::ticks_per_second() { return measure_ticks_per_second(); }

Duration LinuxMachine::timer_step() { return measure_counter_step(); }

Advertised LinuxMachine::advertised() {
  Advertised told = files_.advertised();
  told.is_x86 = kIsX86;
  return told;
}

std::unique_ptr<Arena> LinuxMachine::new_arena() { return std::make_unique<AnonymousArena>(); }

Result<std::unique_ptr<SharedPages>> LinuxMachine::new_shared_pages(std::size_t count) {
  return create_in_first(shared_paths_, count);
}

void LinuxMachine::remember(const std::string& text) {
  std::vector<std::filesystem::path> paths;
  std::ranges::transform(shared_paths_, std::back_inserter(paths), memo_path);
  if (const auto file = create_in_first(paths, 0)) {
    // If this fails, the next process learns it all again.
    std::ignore = (*file)->publish(text, {});
  }
}

std::vector<std::string> LinuxMachine::recall() {
  std::vector<std::string> texts;
  for (const std::filesystem::path& path : shared_paths_) {
    if (const auto file = open_shared_file(memo_path(path))) {
      texts.push_back(file->label());
    }
  }
  return texts;
}

std::vector<std::unique_ptr<SharedPages>> LinuxMachine::published_pages() {
  std::vector<std::unique_ptr<SharedPages>> published;
  for (const std::filesystem::path& path : shared_paths_) {
    if (auto file = open_shared_file(path)) {
      published.push_back(std::move(file));
    }
  }
  return published;
}

Result<> LinuxMachine::run(std::span<const Crew> crews, Duration limit, const Batch& batch) {
  return run(crews, Priority::kNormal, limit, batch);
}

Result<> LinuxMachine::run_promptly(std::span<const Crew> crews, Duration limit,
                                    const Batch& batch) {
  return run(crews, Priority::kPrompt, limit, batch);
}

Result<> LinuxMachine::run(std::span<const Crew> crews, Priority priority, Duration limit,
                           const Batch& batch) {
  // Main threads come first, so that a job's index is its crew's.
  std::vector<CpuId> cpus;
  std::vector<std::size_t> crew_of;
  for (const bool helpers : {false, true}) {
    for (std::size_t crew = 0; crew < crews.size(); ++crew) {
      if (const auto cpu = helpers ? crews[crew].helper : crews[crew].main) {
        cpus.push_back(*cpu);
        crew_of.push_back(crew);
      }
    }
  }
  std::vector<HelperLink> links(crews.size());
  const Instant deadline = now() + limit;
  const auto all_ran = workers_.run(cpus, priority, deadline, [&](std::size_t index) {
    HelperLink& link = links[crew_of[index]];
    if (index >= crews.size()) {
      link.serve(deadline);
      return;
    }
    RealCore core(crews[index].helper ? &link : nullptr, deadline, &stopped_);
    batch(core, index);
  });
  CACHEX_TRY(all_ran);
  if (!*all_ran) {
    return fail(Reason::kDisturbed, "a vCPU went away, or had no time for the probe",
                "Look for a CPU quota on cachex, or for real-time tasks that never sleep");
  }
  return {};
}

bool LinuxMachine::pins_threads() {
  // gVisor schedules nothing itself, and so counts no context switch.
  if (is_kernels_own(files_.procfs) &&
      number_after(read_system_file(files_.procfs / "stat"), "ctxt") == 0) {
    return false;
  }
  const std::vector<CpuId> allowed = cpus().allowed;
  const CpuId here{sched_getcpu()};
  return std::ranges::count(allowed, here) == 0 ||
         !run_side_by_side([&] { return Affinity(just(here)).apply(0); });
}

Transfer LinuxMachine::transfer(CpuId first, CpuId second, Duration patience,
                                Duration longest_hold) {
  return ping_pong(workers_, first, second, patience, longest_hold);
}

WindowResult LinuxMachine::window(const WindowPlan& plan) {
  return run_window(workers_, witness_, plan);
}

}  // namespace cachex
