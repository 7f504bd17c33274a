#include "topology/groundwork.h"

#include "machine/chains.h"
#include "machine/memory_headroom.h"

namespace cachex {
namespace {

// Another tenant on the same core spoils calibrations, at times for seconds. The rest after a
// failure grows by a step each time, to some eight seconds in all.
constexpr int kMostCalibrations = 40;
constexpr Duration kRestStep = std::chrono::milliseconds(10);
// After someone has freed pages by color, a pool may be mostly of one color. Earlier pools are
// kept, so that the next has other pages.
constexpr int kCalibrationsPerPool = 4;

Result<std::vector<Page>> new_calibration_pool(TaskRunner& runner, Arena& arena) {
  constexpr std::size_t kTasks = 6;
  constexpr std::size_t kPerTask = kCalibrationPages / kTasks;
  auto pool = grow_within_memory(runner.machine(), arena, kCalibrationPages);
  CACHEX_TRY(pool);
  CACHEX_TRY(runner.for_each(kTasks, false, [&](Core& core, std::size_t task) {
    core.populate(Pages(*pool).subspan(task * kPerTask, kPerTask));
  }));
  return pool;
}

}  // namespace

Result<Calibration> calibrate_on(TaskRunner& runner, Pages pool, Random& random) {
  const auto method = why_no_colors(runner.machine()) ? calibrate_chains : calibrate;
  Result<Calibration> calibration;
  CACHEX_TRY(runner.for_each(
      1, false, [&](Core& core, std::size_t) { calibration = method(core, pool, random); }));
  return calibration;
}

Result<Calibration> lay_groundwork(TaskRunner& runner, Random& random) {
  if (!runner.machine().pins_threads()) {
    return fail(Reason::kUnsupported,
                "threads do not stay on the vCPU that they are pinned to, as under gVisor",
                "Run cachex outside the sandbox, on the VM's own kernel");
  }
  const auto arena = runner.machine().new_arena();
  Result<std::vector<Page>> pool = new_calibration_pool(runner, *arena);
  CACHEX_TRY(pool);
  for (int attempt = 1;; ++attempt) {
    const Result<Calibration> calibration = calibrate_on(runner, *pool, random);
    if (calibration) {
      runner.tracker().calibrate(*calibration);
      return calibration;
    }
    if (attempt == kMostCalibrations || calibration.error().reason == Reason::kSystem ||
        !runner.rest((attempt - 1) * kRestStep)) {
      return calibration;
    }
    if (attempt % kCalibrationsPerPool == 0) {
      pool = new_calibration_pool(runner, *arena).value_or(*pool);
    }
  }
}

}  // namespace cachex
