#include "sensors/groundwork_stage.h"

#include "machine/chains.h"
#include "sensors/failure_log.h"
#include "topology/groundwork.h"

namespace cachex {
namespace {

// The topology is checked this often while no sensor does that. No cycle is ever this far apart.
constexpr Duration kLongestUnchecked = std::chrono::seconds(70);

}  // namespace

Instant GroundworkStage::due() const {
  if (job_) {
    return job_->due();
  }
  if (!bench_.calibration) {
    return next_try_;
  }
  const Instant next_check = bench_.tracker.refreshed() + kLongestUnchecked;
  return bench_.doubts_calibration ? std::min(next_try_, next_check) : next_check;
}

bool GroundworkStage::step() {
  if (!job_ && bench_.calibration &&
      (!bench_.doubts_calibration || bench_.machine.now() < next_try_)) {
    bench_.tracker.refresh();
    bench_.tracker.check(TopologyTracker::Check::kAll);
    return true;
  }
  if (!job_) {
    bench_.progress("Timing the caches");
    job_.emplace(bench_.machine, bench_.tracker, [this](TaskRunner& runner) {
      return lay_groundwork(runner, random_).map([&](const Calibration& calibration) {
        bench_.calibration = calibration;
        bench_.ticks_per_second = bench_.machine.ticks_per_second();
        bench_.advertised = bench_.machine.advertised();
      });
    });
  }
  const std::optional<Result<>> outcome = job_->step();
  if (!outcome) {
    return false;
  }
  job_.reset();
  // A sensor that still doubts it asks again, at the pace of its own retries.
  bench_.doubts_calibration = false;
  if (*outcome) {
    failure_.reset();
    no_colors_ = why_no_colors(bench_.machine);
    if (no_colors_) {
      spdlog::info("Timing chains of loads, since {}", no_colors_->message());
    }
    if (const std::optional<Error>& refusal = bench_.tracker.refusal()) {
      spdlog::warn("Some vCPUs are not measured: {}", refusal->message());
    }
    return true;
  }
  const Duration delay = random_.jitter(retry_.next());
  next_try_ = bench_.machine.now() + delay;
  failure_ = outcome->error();
  log_failure(totals_, *failure_, delay);
  return true;
}

void GroundworkStage::configure(const ProbeSettings& /*before*/) {
  bench_.tracker.confine(bench_.settings.cpus);
  bench_.tracker.limit_holds(bench_.settings.pauses.longest);
  // The new settings may cure the last failure, so the next try comes at once.
  next_try_ = {};
  retry_.reset();
  if (!bench_.settings.enabled) {
    job_.reset();
    failure_.reset();
    bench_.calibration.reset();
  }
}

void GroundworkStage::report(Snapshot& snapshot) {
  TopologyTracker& tracker = bench_.tracker;
  totals_.count_pauses(tracker.take_holds());
  totals_.regroupings = tracker.regroupings();
  snapshot.totals += totals_;
  snapshot.groundwork_failure = bench_.calibration ? std::nullopt : failure_;
  snapshot.no_colors = no_colors_;
  snapshot.cpu_model = bench_.advertised.cpu_model;
  snapshot.online_cpus = tracker.cpus().online.size();
  snapshot.knows_busy_time = !tracker.busy_time().empty();
  snapshot.busy_shares = tracker.busy_shares();
  snapshot.topology = bench_.calibration ? tracker.topology() : Topology{};
}

}  // namespace cachex
