#pragma once

#include "machine/linux/idle_witness.h"
#include "machine/linux/workers.h"
#include "machine/machine.h"
#include "os/system_files.h"

namespace cachex {

// The machine that we run on.
class LinuxMachine final : public Machine {
 public:
  // Pages are shared through the first of `shared_paths` that can be written.
  explicit LinuxMachine(SystemFiles files = {},
                        std::vector<std::filesystem::path> shared_paths = default_shared_paths());

  // Returns the paths of the machine's palette and of this user's.
  static std::vector<std::filesystem::path> default_shared_paths();
  // Returns where remember() writes, beside that palette.
  static std::filesystem::path memo_path(const std::filesystem::path& palette);

  // Ends this and every later sleep. The one call that any thread may make.
  void stop();

  Instant now() override { return steady_now(); }
  bool sleep_until(Instant when) override;

  Cpus cpus() override;
  std::map<CpuId, Duration> busy_time() override;
  std::optional<Duration> steal_time() override;
  double ticks_per_second() override;
  Duration timer_step() override;
  MemoryState memory() override { return files_.memory(); }
  Advertised advertised() override;

  std::unique_ptr<Arena> new_arena() override;
  Result<std::unique_ptr<SharedPages>> new_shared_pages(std::size_t count) override;
  std::vector<std::unique_ptr<SharedPages>> published_pages() override;
  void remember(const std::string& text) override;
  std::vector<std::string> recall() override;

  Result<> run(std::span<const Crew> crews, Duration limit, const Batch& batch) override;
  Result<> run_promptly(std::span<const Crew> crews, Duration limit, const Batch& batch) override;
  void watch_cores(const std::map<CpuId, Duration>& gaps) override { workers_.watch_cores(gaps); }
  std::map<CpuId, std::vector<CoreLook>> take_core_looks() override {
    return workers_.take_core_looks();
  }
  bool pins_threads() override;
  Transfer transfer(CpuId first, CpuId second, Duration patience, Duration longest_hold) override;
  WindowResult window(const WindowPlan& plan) override;

 private:
  Result<> run(std::span<const Crew> crews, Priority priority, Duration limit, const Batch& batch);

  SystemFiles files_;
  std::vector<std::filesystem::path> shared_paths_;
  IdleWitness witness_;
  Workers workers_;
  FutexWord stopped_ = 0;
};

}  // namespace cachex
