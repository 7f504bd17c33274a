// A VM on a simulated host, in seeded virtual time. Tests change its public state at will.
#pragma once

#include "simulator/simulated_core.h"
#include "simulator/simulated_memory.h"

namespace cachex::sim {

struct Vcpu {
  Seat seat;
  bool online = true;
  bool allowed = true;
  bool tickless = false;
  bool hogged = false;  // by a real-time task that never lets us run
  bool busy = false;    // with the user's work,
  Pressure work{};      // which does this to its LLC unless held off
  Duration busy_time{};
  CoreState core{};       // as strangers leave it
  std::size_t looks = 0;  // that have woken it
};

struct Layout {
  int domains = 1;
  int cpus_per_domain = 2;
  bool smt = false;  // siblings are numbered half of all vCPUs apart, as Linux does
};

class SimulatedMachine final : public Machine {
 public:
  explicit SimulatedMachine(CpuModel model, Layout layout = {}, std::uint64_t seed = 1);

  Vcpu& vcpu(int number) { return vcpus.at(CpuId{number}); }
  void at(Instant when, std::function<void()> event) { events_.emplace(when, std::move(event)); }
  // Gives `share` of all pages new frames: the host does it to any page, the guest not to pinned
  // ones.
  void host_remaps(double share) { remap(share, {}); }
  void guest_compacts() { remap(1, guest_memory.pinned); }
  // The VM is suspended.
  void skip(Duration duration) { now_ += duration; }

  Instant now() override { return now_; }
  bool sleep_until(Instant when) override;
  Cpus cpus() override;
  std::map<CpuId, Duration> busy_time() override;
  std::optional<Duration> steal_time() override { return stolen; }
  double ticks_per_second() override { return kTicksPerSecond; }
  Duration timer_step() override;
  MemoryState memory() override;
  Advertised advertised() override;
  std::unique_ptr<Arena> new_arena() override { return guest_memory.new_arena(); }
  Result<std::unique_ptr<SharedPages>> new_shared_pages(std::size_t count) override;
  std::vector<std::unique_ptr<SharedPages>> published_pages() override;
  Result<> run(std::span<const Crew> crews, Duration limit, const Batch& batch) override;
  Result<> run_promptly(std::span<const Crew> crews, Duration limit, const Batch& batch) override {
    return run(crews, limit, batch);
  }
  void remember(const std::string& text) override { memo = has_tmpfs ? text : ""; }
  std::vector<std::string> recall() override { return {memo}; }
  void watch_cores(const std::map<CpuId, Duration>& gaps) override { look_gaps_ = gaps; }
  std::map<CpuId, std::vector<CoreLook>> take_core_looks() override;
  bool pins_threads() override { return !only_pretends_to_pin; }
  Transfer transfer(CpuId first, CpuId second, Duration patience, Duration longest_hold) override;
  WindowResult window(const WindowPlan& plan) override;

  Hierarchy hierarchy;
  SimulatedMemory guest_memory{hierarchy};
  std::map<CpuId, Vcpu> vcpus;
  // By LLC and time.
  std::function<Pressure(int, Instant)> neighbors = [](int, Instant) { return Pressure{100}; };
  std::function<void(const WindowPlan&)> in_mid_window = [](const WindowPlan&) {};
  Instant stop_at = Instant::max();
  MemoryState memory_state{.available_bytes = 4096 * kMiB};
  Duration stolen{};
  std::string memo;
  bool has_tmpfs = true;
  bool may_use_real_time = true;
  bool only_pretends_to_pin = false;
  bool hides_other_vcpus = false;  // those that are not allowed, as a container's files can
  double throttled_share = 0;      // of windows

  // What the probe has cost.
  Duration cpu_time{};
  std::size_t transfers = 0;
  std::vector<Duration> pauses;
  std::vector<Duration> vain_spins;  // of transfers between stacked vCPUs, at raised priority

 private:
  [[nodiscard]] bool reachable(CpuId cpu) const;
  [[nodiscard]] Pressure pressure_on(int llc, std::span<const CpuId> held) const;
  [[nodiscard]] CoreState state_of(CpuId cpu) const;
  bool loses_its_turn(CpuId cpu, bool real_time);
  void pass(Duration duration, std::span<const CpuId> held = {},
            std::optional<int> churned_llc = {});
  void work(Crew crew, std::span<const CpuId> held, const std::function<void(Core&)>& task);
  void remap(double share, const std::set<Page>& spared);

  std::map<CpuId, Seat> seats_at_boot_;  // what sysfs goes on telling
  Random random_;
  Instant now_{std::chrono::hours(1)};
  std::map<CpuId, Duration> look_gaps_;
  Instant looks_taken_ = now_;
  std::multimap<Instant, std::function<void()>> events_;
};

}  // namespace cachex::sim
