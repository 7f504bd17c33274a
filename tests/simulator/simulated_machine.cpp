#include "simulator/simulated_machine.h"

namespace cachex::sim {
namespace {

using namespace std::chrono_literals;

constexpr Duration kWakeUp = 20us;
constexpr Duration kTransferTime = 40us;
// How often a thread without real-time priority is preempted on a busy vCPU.
constexpr double kPreemptedShare = 0.15;

std::vector<CpuId> members(Crew crew) {
  return crew.helper ? std::vector{crew.main, *crew.helper} : std::vector{crew.main};
}

}  // namespace

SimulatedMachine::SimulatedMachine(CpuModel model, Layout layout, std::uint64_t seed)
    : hierarchy(std::move(model), Random(seed).fork()), random_(seed + 1) {
  const int threads = layout.smt ? 2 : 1;
  const int cores = layout.domains * layout.cpus_per_domain / threads;
  for (int cpu = 0; cpu < cores * threads; ++cpu) {
    vcpus[CpuId{cpu}].seat = {
        .llc = cpu % cores / (cores / layout.domains), .core = cpu % cores, .thread = cpu / cores};
    seats_at_boot_[CpuId{cpu}] = vcpus[CpuId{cpu}].seat;
  }
}

bool SimulatedMachine::reachable(CpuId cpu) const {
  const Vcpu& vcpu = vcpus.at(cpu);
  return vcpu.online && vcpu.allowed && !vcpu.hogged;
}

bool SimulatedMachine::loses_its_turn(CpuId cpu, bool real_time) {
  return !reachable(cpu) ||
         (vcpus.at(cpu).busy && !real_time && random_.fraction() < kPreemptedShare);
}

Pressure SimulatedMachine::pressure_on(int llc, std::span<const CpuId> held) const {
  Pressure sum = neighbors(llc, now_);
  for (const auto& [cpu, vcpu] : vcpus) {
    if (vcpu.seat.llc == llc && vcpu.online && vcpu.busy && std::ranges::count(held, cpu) == 0) {
      sum.everywhere += vcpu.work.everywhere;
      if (vcpu.work.in_one_color > 0) {
        sum.in_one_color += vcpu.work.in_one_color;
        sum.color = vcpu.work.color;
      }
    }
  }
  return sum;
}

// A core at work has churned its own LLC as it went.
void SimulatedMachine::pass(Duration duration, std::span<const CpuId> held,
                            std::optional<int> churned_llc) {
  std::set<int> llcs;
  for (auto& [cpu, vcpu] : vcpus) {
    llcs.insert(vcpu.seat.llc);
    vcpu.busy_time += (vcpu.busy || vcpu.hogged) && vcpu.online ? duration : 0s;
  }
  for (const int llc : llcs) {
    if (llc != churned_llc) {
      pressure_on(llc, held).apply(hierarchy.llc(llc).churn, seconds(duration));
    }
  }
  now_ += duration;
  cpu_time += duration * std::ssize(held);
}

bool SimulatedMachine::sleep_until(Instant when) {
  when = std::clamp(when, now_, std::max(now_, stop_at));
  while (!events_.empty() && events_.begin()->first <= when) {
    const auto event = events_.extract(events_.begin());
    pass(std::max<Duration>(event.key() - now_, 0s));
    event.mapped()();
  }
  if (when > now_) {
    pass(when - now_);
  }
  return now_ < stop_at;
}

void SimulatedMachine::remap(double share, const std::set<Page>& spared) {
  for (std::size_t number = 1; number <= hierarchy.pages(); ++number) {
    if (const Page page{number * kPageBytes};
        random_.fraction() < share && !spared.contains(page)) {
      hierarchy.remap(page);
    }
  }
}

Cpus SimulatedMachine::cpus() {
  Cpus cpus;
  cpus.may_be_more = hides_other_vcpus;
  for (const auto& [cpu, vcpu] : vcpus) {
    if (vcpu.tickless) {
      cpus.tickless.push_back(cpu);
    }
    if (vcpu.online && (vcpu.allowed || !hides_other_vcpus)) {
      cpus.online.push_back(cpu);
    }
    if (vcpu.online && vcpu.allowed) {
      cpus.allowed.push_back(cpu);
    }
  }
  return cpus;
}

std::map<CpuId, Duration> SimulatedMachine::busy_time() {
  std::map<CpuId, Duration> busy;
  for (const CpuId cpu : cpus().online) {
    busy[cpu] = vcpus.at(cpu).busy_time;
  }
  return busy;
}

MemoryState SimulatedMachine::memory() {
  const std::size_t used = std::min(memory_state.available_bytes, guest_memory.resident_bytes());
  return {memory_state.available_bytes - used, memory_state.under_pressure};
}

Duration SimulatedMachine::timer_step() {
  return scaled(1s, hierarchy.model().latencies.timer_step / kTicksPerSecond);
}

Advertised SimulatedMachine::advertised() {
  Advertised told{.cpu_model = "simulated " + hierarchy.model().name, .llc_bytes = {}};
  told.is_x86 = hierarchy.model().is_x86;
  std::map<int, CpuId> first_in_llc;
  std::map<int, CpuId> first_on_core;
  for (const auto& [cpu, seat] : seats_at_boot_) {
    told.llc_bytes[cpu] = hierarchy.model().llc_bytes();
    told.llc_of[cpu] = first_in_llc.try_emplace(seat.llc, cpu).first->second;
    told.core_of[cpu] = first_on_core.try_emplace(seat.core, cpu).first->second;
  }
  return told;
}

Result<std::unique_ptr<SharedPages>> SimulatedMachine::new_shared_pages(std::size_t count) {
  if (!has_tmpfs) {
    return fail(Reason::kSystem, "no tmpfs");
  }
  return guest_memory.share({guest_memory.allocate(count), ""});
}

std::vector<std::unique_ptr<SharedPages>> SimulatedMachine::published_pages() {
  std::vector<std::unique_ptr<SharedPages>> files;
  if (guest_memory.published) {
    files.push_back(guest_memory.share(*guest_memory.published));
  }
  return files;
}

Result<> SimulatedMachine::run(std::span<const Crew> crews, Duration limit, const Batch& batch) {
  // One crew after another, each from the same instant.
  Instant end = now_;
  bool all_ran = true;
  for (std::size_t index = 0; index < crews.size(); ++index) {
    const Crew crew = crews[index];
    const std::vector<CpuId> held = members(crew);
    if (!std::ranges::all_of(held, [&](CpuId cpu) { return reachable(cpu); })) {
      all_ran = false;
      end = now_ + limit;
      continue;
    }
    const Seat seat = vcpus.at(crew.main).seat;
    SimulatedCore core(
        hierarchy, random_,
        {seat, crew.helper ? std::optional(vcpus.at(*crew.helper).seat) : std::nullopt,
         pressure_on(seat.llc, held), now_, now_ + limit, pressure_on(seat.llc, {}),
         state_of(crew.main)});
    batch(core, index);
    cpu_time += (core.now() - now_ - core.slept() + kWakeUp) * std::ssize(held);
    end = std::max(end, core.now());
  }
  pass(end - now_ + kWakeUp);
  return all_ran ? Result<>{} : fail(Reason::kDisturbed, "a vCPU had no time for the probe");
}

CoreState SimulatedMachine::state_of(CpuId cpu) const {
  CoreState state = vcpus.at(cpu).core;
  state.cold_for = vcpus.at(cpu).busy ? 0s : state.cold_for;
  const Seat seat = vcpus.at(cpu).seat;
  for (const auto& [other, vcpu] : vcpus) {
    if (vcpu.seat.core == seat.core && vcpu.seat.thread != seat.thread) {
      state.sibling_share = vcpu.busy ? 1 : 0;
    }
  }
  return state;
}

std::map<CpuId, std::vector<CoreLook>> SimulatedMachine::take_core_looks() {
  const Instant since = std::exchange(looks_taken_, now_);
  std::map<CpuId, std::vector<CoreLook>> looks;
  for (const auto& [cpu, gap] : look_gaps_) {
    const auto due = now_.time_since_epoch() / gap - since.time_since_epoch() / gap;
    for (auto left = reachable(cpu) ? std::min<std::int64_t>(due, 1024) : 0; left > 0; --left) {
      looks[cpu].push_back(look_at(hierarchy.model(), state_of(cpu), Loop::kWide, random_));
      ++vcpus.at(cpu).looks;
      cpu_time += kWakeUp;
    }
  }
  return looks;
}

Transfer SimulatedMachine::transfer(CpuId first, CpuId second, Duration patience,
                                    Duration longest_hold) {
  ++transfers;
  const Seat one = vcpus.at(first).seat;
  const Seat other = vcpus.at(second).seat;
  const bool scheduled = !loses_its_turn(first, false) && !loses_its_turn(second, false);
  if (!scheduled) {
    pass(patience);
    return {Transfer::Outcome::kNotScheduled};
  }
  if (one.core == other.core && one.thread == other.thread) {
    const Duration spun = longest_hold > 0s ? std::min(patience, longest_hold) : patience;
    if (longest_hold > 0s) {
      vain_spins.push_back(spun);
    }
    pass(spun, just(first));
    return {Transfer::Outcome::kNeverTogether, 0, spun};
  }
  pass(kTransferTime, std::array{first, second});
  const Latencies& latencies = hierarchy.model().latencies;
  const double in_llc = one.core == other.core ? latencies.smt_transfer : latencies.llc_transfer;
  const double ticks = one.llc == other.llc ? in_llc : latencies.far_transfer;
  // Now and then the host gets in the way.
  const double noise = random_.below(100) == 0 ? 3 : 0.9 + 0.2 * random_.fraction();
  return {Transfer::Outcome::kMeasured, ticks * noise};
}

void SimulatedMachine::work(Crew crew, std::span<const CpuId> held,
                            const std::function<void(Core&)>& task) {
  const Seat seat = vcpus.at(crew.main).seat;
  SimulatedCore core(hierarchy, random_,
                     {seat, crew.helper ? std::optional(vcpus.at(*crew.helper).seat) : std::nullopt,
                      pressure_on(seat.llc, held), now_, Instant::max()});
  task(core);
  pass(core.now() - now_, held, seat.llc);
}

WindowResult SimulatedMachine::window(const WindowPlan& plan) {
  std::vector<CpuId> held = members(plan.crew);
  if (plan.pause) {
    held.insert(held.end(), plan.pause->others.begin(), plan.pause->others.end());
  }
  const Instant start = now_;
  const auto middle_of = [&](Crew crew, const std::function<void(Core&)>& task) {
    const Instant begun = now_;
    work(crew, held, task);
    return begun + (now_ - begun) / 2;
  };
  const auto prime = [&] {
    return middle_of(plan.crew, [&](Core& core) { perform(core, plan.prime); });
  };
  const auto probe = [&](Round& round) {
    round.make_room_for(plan);
    work({plan.crew.main}, held, [&](Core& core) { perform(core, plan.before_probe); });
    const Instant middle =
        middle_of({plan.crew.main}, [&](Core& core) { core.time(plan.probe, round.ticks); });
    for (std::size_t i = 0; i < plan.references.size(); ++i) {
      work({plan.crew.main}, held,
           [&](Core& core) { plan.references[i].take(core, round.references[i]); });
    }
    return middle;
  };

  WindowResult result;
  for (int warm_up = 0; warm_up < plan.warm_ups; ++warm_up) {
    prime();
  }
  const Instant zero_primed = prime();
  const Instant probe_start = now_;
  result.zero.exposure = probe(result.zero) - zero_primed;
  const Duration probe_time = 2 * (now_ - probe_start);
  const Instant primed = prime();
  result.work = now_ - start + probe_time;
  const Duration wait =
      plan.pause ? std::min(plan.wait, plan.pause->limit - result.work) : plan.wait;
  pass(std::max<Duration>(wait, 0s),
       plan.pause ? std::span<const CpuId>(held) : std::span<const CpuId>{});
  in_mid_window(plan);
  work({plan.crew.main}, held, [&](Core& core) { perform(core, plan.after_wait); });
  result.waited.exposure = probe(result.waited) - primed;

  result.undisturbed = wait >= plan.wait / 4 && random_.fraction() >= throttled_share &&
                       std::ranges::none_of(held, [&](CpuId cpu) {
                         return loses_its_turn(cpu, plan.pause && may_use_real_time);
                       });
  if (plan.pause) {
    result.paused = std::min(now_ - start, plan.pause->limit);
    pauses.push_back(result.paused);
  } else {
    result.guest_idle = std::ranges::none_of(vcpus, [](const auto& entry) {
      return entry.second.online && (entry.second.busy || entry.second.hogged);
    });
  }
  if (!result.undisturbed) {
    // So that code which uses such a window fails its test.
    std::ranges::fill(result.waited.ticks, ~Ticks{0});
  }
  return result;
}

}  // namespace cachex::sim
