#include "agent/one_reading.h"

#include <fmt/format.h>

#include "agent/coordinator.h"

namespace cachex {
namespace {

using namespace std::chrono_literals;

// Past the duration, for the build to end and for each domain's pointer chase.
constexpr Duration kLongestOvertime = 3s;

bool has_sizes(const Snapshot& snapshot) {
  return std::ranges::all_of(snapshot.llcs,
                             [](const LlcReading& llc) { return llc.effective_bytes.has_value(); });
}

}  // namespace

Result<Snapshot> take_one_reading(Machine& machine, ProbeSettings settings, Duration duration,
                                  Random random, const SetBuilder::Progress& progress) {
  settings.interval = 100ms;
  // A dozen pauses are enough for a neighbor rate.
  settings.pauses.interval = std::clamp<Duration>(duration / 12, 250ms, settings.pauses.interval);
  settings.smoothing.half_life = 4 * duration;
  settings.smoothing.steady_tiers = false;

  Result<Snapshot> result = fail(Cause::kStopped, "stopped");
  std::optional<Instant> end;
  const auto observe = [&](const Snapshot& snapshot) {
    if (snapshot.failure) {
      result = fail(*snapshot.failure);
      return false;
    }
    if (!snapshot.up()) {
      return true;
    }
    result = snapshot;
    end = end.value_or(snapshot.taken + duration);
    const Duration left = *end - snapshot.taken;
    progress(left > 0s ? fmt::format("Measuring, {} s to go",
                                     std::chrono::ceil<std::chrono::seconds>(left).count())
                       : "Finishing");
    return left > 0s || (!has_sizes(snapshot) && -left < kLongestOvertime);
  };
  Coordinator(machine, Coordinator::Manner::kBrisk, random,
              {[&] { return settings; }, observe, progress})
      .run();
  return result;
}

}  // namespace cachex
