#include "sensors/retention/line_supply.h"

#include <fmt/format.h>

#include "base/quantile.h"

namespace cachex {
namespace {

using namespace std::chrono_literals;

// The pushers grow by a quarter until they fill the L2. The largest known takes about a thousand.
constexpr std::size_t kFewestPushers = 128;
constexpr std::size_t kMostPushers = 2048;
constexpr double kLeastLeavingL2 = 0.95;
constexpr double kLeastKeptWhenFresh = 0.5;
constexpr double kMostErrorAtHalf = 0.1;
constexpr std::size_t kTrials = 3;
constexpr Duration kLongestTest = 200ms;

Error unfit(std::string cause) {
  return {
      Reason::kTimer, std::move(cause),
      "If that lasts, this CPU's caches are too noisy or of an unknown design: please report it "
      "with the output of lscpu"};
}

}  // namespace

void LineSupply::release() {
  pages_.release();
  pushers_.clear();
  pusher_arena_.reset();
}

// Returns the median of a few trials, each at another page offset.
Result<double> LineSupply::share_in_test(
    Crew crew, std::span<Page> pages, const std::function<double(const LoneLines&, Core&)>& trial) {
  std::vector<double> shares(kTrials);
  CACHEX_TRY(bench_.machine.run(just(crew), kLongestTest, [&](Core& core, std::size_t) {
    std::ranges::generate(shares, [&] {
      return trial(LoneLines(*bench_.calibration, pages, pushers_, random_), core);
    });
  }));
  return median(shares);
}

// A line that stayed in the L2 would read as kept at every age.
Result<> LineSupply::provide_pushers(Crew crew, std::span<Page> pages) {
  const auto grow = [&]() -> Result<> {
    pusher_arena_ = pusher_arena_ ? std::move(pusher_arena_) : bench_.machine.new_arena();
    const auto more =
        populated_pages(bench_.machine, *pusher_arena_,
                        pushers_.empty() ? kFewestPushers : pushers_.size() / 4, crew);
    CACHEX_TRY(more);
    pushers_.insert(pushers_.end(), more->begin(), more->end());
    return {};
  };
  for (bool has_grown = false;; has_grown = true) {
    const Result<double> left = share_in_test(crew, pages, [&](const LoneLines& lines, Core& core) {
      return lines.leaving_l2(core, random_);
    });
    CACHEX_TRY(left);
    if (*left >= kLeastLeavingL2 && !pushers_.empty()) {
      // One more step keeps the next test from failing by chance. Chains do not show the last few
      // lines that stay in the L2, so they get half as many again.
      const int more_steps = bench_.calibration->times_chains ? 2 : 1;
      for (int step = 0; has_grown && step < more_steps; ++step) {
        CACHEX_TRY(grow());
      }
      return {};
    }
    if (pushers_.size() >= kMostPushers) {
      release();
      return fail(unfit(fmt::format("{} pages do not push lines out of the L2", kMostPushers)));
    }
    CACHEX_TRY(grow());
  }
}

Result<> LineSupply::test() {
  const auto crews = pages_.provide(bench_.tracker);
  CACHEX_TRY(crews);
  const std::size_t domain = random_.below(crews->size());
  const Crew crew = crews->at(domain);
  const std::span<Page> pages = pages_.of(bench_.tracker.topology().domains.at(domain).id());
  CACHEX_TRY(provide_pushers(crew, pages));
  const Result<double> fresh = share_in_test(crew, pages, &LoneLines::kept_when_fresh);
  const Result<double> flushed = share_in_test(crew, pages, &LoneLines::kept_when_flushed);
  CACHEX_TRY(fresh);
  CACHEX_TRY(flushed);
  if (*fresh < kLeastKeptWhenFresh || *flushed > kMostKeptWhenFlushed) {
    return fail(
        unfit(fmt::format("{:.0f} % of fresh lines and {:.0f} % of flushed ones read as cached",
                          100 * *fresh, 100 * *flushed)));
  }
  if (!bench_.calibration->times_chains) {
    return {};
  }
  // A chain's time must be in proportion to its misses. A prefetcher would bend that.
  const Result<double> half = share_in_test(crew, pages, &LoneLines::kept_when_half_flushed);
  CACHEX_TRY(half);
  if (std::abs(*half / *fresh - 0.5) > kMostErrorAtHalf) {
    return fail(unfit(fmt::format("with half of the lines flushed, {:.0f} % read as cached",
                                  100 * *half / *fresh)));
  }
  return {};
}

}  // namespace cachex
