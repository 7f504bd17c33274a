#include "agent/doctor.h"

#include <fmt/format.h>

#include "agent/coordinator.h"
#include "base/cpu_list.h"
#include "policy/cpuset/cpu_chooser.h"
#include "policy/scheduler/scheduler_policy.h"
#include "report/wording.h"
#include "sensors/core/core.h"
#include "sensors/differences/differences.h"
#include "sensors/memory/memory.h"
#include "sensors/prime_probe/set_builder.h"
#include "sensors/retention/retention.h"
#include "topology/groundwork.h"

namespace cachex {
namespace {

using enum Finding::Status;

constexpr std::size_t kPeakBytes = 320 * kMiB;

Finding failure(std::string check, const Error& error, Finding::Status status = kFail) {
  return {std::move(check), status, error.cause,
          error.remedy.empty() ? "Run cachex doctor again" : error.remedy};
}

Finding topology(const TopologyTracker& tracker) {
  std::vector<std::string> domains;
  for (const LlcDomain& domain : tracker.topology().domains) {
    domains.push_back(format_cpus(domain.cpus));
  }
  const std::string detail = fmt::format("{} LLC{} now: {}", domains.size(),
                                         domains.size() == 1 ? "" : "s", fmt::join(domains, "; "));
  if (const std::optional<Error>& refusal = tracker.refusal()) {
    return {"topology", kLimited, detail + ". For the other vCPUs, it " + refusal->cause,
            refusal->remedy};
  }
  if (tracker.cpus().may_be_more) {
    return {"topology", kLimited,
            detail +
                ". The kernel's own list of vCPUs is hidden, so neighbor rates need an idle "
                "guest",
            "Give cachex the VM's own /proc or /sys: see --path.procfs and --path.sysfs"};
  }
  if (tracker.coverage() < 1) {
    return {"topology", kLimited,
            fmt::format("{}. That leaves out {}, and neighbor rates need {} to be idle", detail,
                        format_cpus(tracker.out_of_reach()),
                        tracker.busy_time().empty() ? "the whole guest" : "what is left out"),
            "Allow cachex every vCPU: check its cpuset and affinity. It uses nohz_full vCPUs only "
            "if probe.cpus lists them"};
  }
  return {"topology", kOk, detail};
}

// Describes two vCPUs that sysfs puts together and the measurement apart, or the other way around,
// if there are any.
std::optional<std::string> disagreement(const std::map<CpuId, CpuId>& told,
                                        const std::map<CpuId, CpuId>& measured,
                                        std::string_view part) {
  // The first vCPU that was seen in each group.
  std::map<CpuId, CpuId> first_told;
  std::map<CpuId, CpuId> first_measured;
  for (const auto& [cpu, group] : measured) {
    if (!told.contains(cpu)) {
      continue;
    }
    const CpuId told_with = first_told.try_emplace(told.at(cpu), cpu).first->second;
    const CpuId measured_with = first_measured.try_emplace(group, cpu).first->second;
    if (measured.at(told_with) != group) {
      return fmt::format("it says that vCPUs {} and {} share {}, and they do not",
                         number(told_with), number(cpu), part);
    }
    if (told_with != measured_with) {
      return fmt::format("vCPUs {} and {} share {}, and it says that they do not",
                         number(measured_with), number(cpu), part);
    }
  }
  return std::nullopt;
}

Finding sysfs_topology(const Advertised& told, const TopologyTracker& tracker) {
  std::map<CpuId, CpuId> llc_of;
  for (const LlcDomain& domain : tracker.topology().domains) {
    for (const CpuId cpu : domain.cpus) {
      llc_of[cpu] = domain.id();
    }
  }
  const std::string remedy = "Pin work by cachex_cpu_info, not by lscpu. Readings are not affected";
  for (const auto& wrong : {disagreement(told.llc_of, llc_of, "an LLC"),
                            disagreement(told.core_of, tracker.topology().core_of, "a core")}) {
    if (wrong) {
      return {"sysfs_topology", kLimited, "wrong now: " + *wrong, remedy};
    }
  }
  if (!std::ranges::all_of(llc_of,
                           [&](const auto& of) { return told.llc_of.contains(of.first); })) {
    return {"sysfs_topology", kLimited, "it does not say which LLC each vCPU has", remedy};
  }
  return {"sysfs_topology", kOk, "it agrees with what was measured"};
}

Finding scheduler_gain(const TopologyTracker& tracker) {
  if (tracker.topology().domains.size() < 2) {
    return {
        "scheduler_gain", kLimited, "with one LLC, it can only avoid cores that strangers share",
        "Leave scheduler.enabled off, unless cachex_llc_rank shows several LLCs at other times"};
  }
  return {"scheduler_gain", kOk,
          "possible while cachex_llc_rank differs between the LLCs and some vCPUs are idle"};
}

Finding pinning(EvictionSets& sets) {
  const std::vector<Page> pages = sets.pages_in_use();
  const std::size_t pinned = sets.model.arena->pin(pages);
  if (pinned == pages.size()) {
    return {"pinning", kOk, "the probe's pages can be pinned against compaction and swap"};
  }
  return {"pinning", kLimited,
          fmt::format("{} of {} pages can be pinned; each move of the others costs a rebuild",
                      pinned, pages.size()),
          pinned == 0 ? "Allow io_uring (sysctl kernel.io_uring_disabled, or the seccomp profile), "
                        "and 16 MiB of locked memory"
                      : "Allow 16 MiB of locked memory (ulimit -l), or grant CAP_IPC_LOCK"};
}

Result<std::shared_ptr<EvictionSets>> build_sets(TaskRunner& runner, const Calibration& calibration,
                                                 Random& random) {
  for (std::uint64_t builds = 1;; ++builds) {
    SetBuilder builder(runner, ProbeSettings{}.memory_limit, random.fork(),
                       [](const std::string&) {});
    auto sets = builder.begin(std::nullopt, std::nullopt, calibration);
    if (sets) {
      CACHEX_TRY(builder.complete());
    }
    if (sets || sets.error().reason != Reason::kEvictionSets || builds == kBuildsBeforeGivingUp) {
      return sets;
    }
  }
}

// These need neither eviction sets nor privilege.
std::vector<MakeSensor> light_sensors() {
  return {
      [](Workbench& bench, Random random) { return std::make_unique<CoreSensor>(bench, random); },
      [](Workbench& bench, Random random) { return std::make_unique<MemorySensor>(bench, random); },
      [](Workbench& bench, Random random) {
        return std::make_unique<RetentionSensor>(bench, random);
      }};
}

// Runs them until each has a reading or has failed.
std::map<std::string_view, SensorHealth> try_light_sensors(Machine& machine, Random random) {
  ProbeSettings settings;
  settings.interval = std::chrono::milliseconds(100);
  std::map<std::string_view, SensorHealth> found;
  const auto observe = [&](const Snapshot& snapshot) {
    found = snapshot.sensors;
    for (auto& [name, health] : found) {
      health.failure = health.failure ? health.failure : snapshot.groundwork_failure;
    }
    return std::ranges::any_of(
        found, [](const auto& one) { return !one.second.last_success && !one.second.failure; });
  };
  Coordinator(
      machine, Manner::kBrisk, random,
      {.settings = [&] { return settings; }, .snapshot = observe, .sensors = light_sensors()})
      .run();
  return found;
}

// Tries the cpuset policy's choices for work on half the cores, and moves nothing.
Finding cpuset_gain(Machine& machine, const Topology& topology, Random random) {
  constexpr Duration kLongestTrial = std::chrono::seconds(6);
  const std::string remedy = "Leave cpuset.enabled off, or let its dry_run watch for longer";
  if (count_cores(topology) < 2) {
    return {"cpuset_gain", kLimited, "none now: with one core there is nowhere to go", remedy};
  }
  ProbeSettings settings;
  settings.compares_cpus = true;
  CpuChooser chooser;
  CpuDifferences latest;
  const Instant end = machine.now() + kLongestTrial;
  const auto observe = [&](const Snapshot& snapshot) {
    if (snapshot.differences) {
      latest = *snapshot.differences;
      chooser.add(latest, snapshot.topology, count_cores(topology) / 2);
    }
    return snapshot.taken < end && !chooser.gain();
  };
  const MakeSensor differences = [](Workbench& bench, Random its_own) {
    return std::make_unique<DifferencesSensor>(bench, its_own);
  };
  Coordinator(machine, Manner::kBrisk, random,
              {.settings = [&] { return settings; },
               .snapshot = observe,
               .sensors = {light_sensors().front(), differences}})
      .run();
  const std::optional<ExpectedGain> gain = chooser.gain();
  if (!gain) {
    return {"cpuset_gain", kLimited, "unknown: too few comparisons of the vCPUs held", remedy};
  }
  const std::string detail =
      "for work on half the cores, an estimated " + describe_gain(*gain, latest);
  return gain->is_worth_starting()
             ? Finding{"cpuset_gain", kOk, detail}
             : Finding{"cpuset_gain", kLimited, "none shown: " + detail, remedy};
}

void examine_probe(Machine& machine, Random random, std::vector<Finding>& findings) {
  TopologyTracker tracker(machine);
  TaskRunner runner(machine, tracker);
  const Result<Calibration> found = lay_groundwork(runner, random);
  if (!found) {
    const Reason reason = found.error().reason;
    findings.push_back(failure(reason == Reason::kTimer || reason == Reason::kUnsupported
                                   ? "cpu_and_timer"
                                   : "eviction_sets",
                               found.error()));
    return;
  }
  findings.push_back(
      {"cpu_and_timer", kOk,
       fmt::format(
           "{}: L2, LLC and DRAM take {:.0f}, {:.0f} and {:.0f} ticks; the timer steps by {} ns",
           machine.advertised().cpu_model, found->l2_ticks, found->llc_ticks, found->dram_ticks,
           machine.timer_step().count())});
  if (const Advertised told = machine.advertised(); !weights_for(told.is_x86, told.cpu_model)) {
    findings.push_back({"slowdown", kLimited,
                        "there are signals, but no weights to estimate it with on this kind of CPU",
                        std::string(kHowToFitWeights)});
  }
  bool has_lone_lines = false;
  for (const auto& [name, health] : try_light_sensors(machine, random.fork())) {
    const std::string check = fmt::format("{}_sensor", name);
    findings.push_back(health.failure
                           ? failure(check, *health.failure, kLimited)
                           : Finding{check, kOk, "it has passed its test on a known answer"});
    has_lone_lines |= name == kRetention && !health.failure;
  }
  const auto sets = build_sets(runner, *found, random);
  if (sets) {
    const EvictionSets& built = **sets;
    const char* alone =
        built.model.calibration.demotes ? "by one thread, with CLDEMOTE" : "by one thread";
    findings.push_back(
        {"eviction_sets", kOk,
         fmt::format("{} colors, {} ways, built {}", built.by_color.size(), built.ways,
                     built.needs_helper ? "with a helper thread" : alone)});
  } else {
    findings.push_back(failure("eviction_sets", sets.error(), has_lone_lines ? kLimited : kFail));
    findings.back().detail += has_lone_lines ? ". Lone lines give the rates, but no colors" : "";
  }
  findings.push_back(topology(tracker));
  findings.push_back(sysfs_topology(machine.advertised(), tracker));
  findings.push_back(scheduler_gain(tracker));
  findings.push_back(cpuset_gain(machine, tracker.topology(), random.fork()));
  if (sets) {
    findings.push_back(pinning(**sets));
  }
}

Finding memory(const MemoryState& state) {
  if (state.available_bytes == MemoryState::kUnknown) {
    return {"memory", kLimited, "unknown: meminfo has no MemAvailable, and no cgroup sets a limit",
            "Give cachex the VM's own /proc: see --path.procfs"};
  }
  const std::string detail = format_bytes(state.available_bytes) + " available";
  if (state.available_bytes < kPeakBytes) {
    return {"memory", kLimited, detail + ", which may not hold a build",
            "Free some, or raise the memory limit of cachex to 320 MiB"};
  }
  if (state.under_pressure) {
    return {"memory", kLimited, detail + ", but under pressure, so routine rebuilds wait",
            "See /proc/pressure/memory, and free some"};
  }
  return {"memory", kOk, detail};
}

std::string real_time_remedy(const Features& features) {
  if (features.high_priority != 0) {
    return "Grant CAP_SYS_NICE, or run as root";
  }
  return features.real_time_budget
             ? "Give the cgroup a cpu.rt_runtime_us, and turn off systemd's RestrictRealtime"
             : "Turn off systemd's RestrictRealtime. If the kernel has CONFIG_RT_GROUP_SCHED, run "
               "cachex in the root cgroup, or in one without the cpu controller";
}

Finding real_time(const Features& features) {
  if (features.real_time == 0) {
    return {"real_time", kOk, "pauses can hold other work off a domain"};
  }
  return {"real_time", kLimited,
          fmt::format("SCHED_FIFO is denied ({}), so a busy guest spoils some pauses",
                      errno_text(features.real_time)),
          real_time_remedy(features)};
}

Finding cpu_quota(const Features& features) {
  if (features.cpu_quota) {
    return {"cpu_quota", kLimited,
            "a CPU quota can throttle the probe, and such windows are dropped",
            "Remove the CPU limit from cachex"};
  }
  return {"cpu_quota", kOk, "none"};
}

Finding bpf(const Features& features) {
  if (features.bpf_maps != 0) {
    return {"bpf", kLimited, "cannot create a map: " + errno_text(features.bpf_maps),
            features.bpf_maps == ENOSYS ? "Boot a kernel with CONFIG_BPF_SYSCALL"
                                        : "Grant CAP_BPF, or run as root"};
  }
  if (!features.bpffs_mounted) {
    return {"bpf", kLimited, "maps work, but /sys/fs/bpf is not bpffs",
            "mount -t bpf bpf /sys/fs/bpf"};
  }
  return {"bpf", kOk, "maps work, and bpffs is mounted"};
}

Finding sched_ext(const Features& features) {
  if (features.sched_ext.running == "cachex") {
    return {"sched_ext", kOk, "the scheduler of cachex is running"};
  }
  if (const auto hindrance = scheduler_hindrance(features.sched_ext)) {
    return {"sched_ext", kLimited, hindrance->cause, hindrance->remedy};
  }
  return {"sched_ext", kOk, "available"};
}

Finding kernel_module(const Features& features) {
  if (features.module_loaded) {
    return {"module", kOk, "loaded"};
  }
  if (!features.loads_modules) {
    return {"module", kLimited, "this kernel loads no modules",
            "Boot one with CONFIG_MODULES, and leave kernel.modules_disabled at 0"};
  }
  if (features.wants_signed_modules) {
    return {"module", kLimited, "this kernel loads only signed modules",
            "Enroll a signing key with mokutil, or turn off Secure Boot"};
  }
  return {"module", kLimited, "not loaded, and only the page-cache policy needs it",
          "Install cachex-dkms; the agent loads it when page_cache.enabled is set"};
}

Finding partition(const GuestPartition& told) {
  std::vector<CpuId> numbers;
  std::ranges::transform(told.colors, std::back_inserter(numbers),
                         [](Color color) { return static_cast<CpuId>(color); });
  std::string detail =
      fmt::format("the host says that it started this VM on {} of its {} page colors: {}",
                  told.colors.size(), told.host_colors, format_cpu_list(numbers));
  if (std::has_single_bit(told.colors.size())) {
    detail += fmt::format(". Once placed, frame n has color n mod {}", told.colors.size());
  }
  return {"partition", kOk, detail};
}

}  // namespace

std::vector<Finding> examine(Machine& machine, const Features& features, Random random) {
  const MemoryState before_build = machine.memory();
  std::vector<Finding> findings;
  examine_probe(machine, random, findings);
  findings.insert(findings.end(), {memory(before_build), real_time(features), cpu_quota(features),
                                   bpf(features), sched_ext(features), kernel_module(features)});
  if (features.partition) {
    findings.push_back(partition(*features.partition));
  }
  return findings;
}

}  // namespace cachex
