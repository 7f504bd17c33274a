#include "sensors/retention/lone_lines.h"

#include "machine/chains.h"

namespace cachex {
namespace {

// A window looks at the clock after a few accesses, so each must be short.
constexpr std::size_t kLoadsPerAccess = 32;
constexpr double kLeastFreshShare = 1.0 / 3;
// Once this few lines are left, the later ages are not worth waking for.
constexpr double kNoneLeft = 0.05;
// A timing counts for an age if it is no more than this much late.
constexpr double kMostLateness = 1.35;
static_assert(LoneLines::kLinesPerAge % kChainLines == 0);

std::vector<Line> lines_at(Pages pages, Slot slot) {
  std::vector<Line> lines(pages.size());
  std::ranges::transform(pages, lines.begin(), [&](Page page) { return line_of(page, slot); });
  return lines;
}

std::vector<Ticks> time_chains(Core& core, Lines lines) {
  std::vector<Ticks> ticks(lines.size() / kChainLines);
  core.time(lines, ticks);
  return ticks;
}

}  // namespace

LoneLines::LoneLines(const Calibration& calibration, std::span<Page> pages, Pages pushers,
                     Random& random)
    : calibration_(calibration),
      pages_(pages),
      pushers_(pushers),
      base_(random.below(calibration.comb.bases())),
      slot_(calibration.comb.slots(base_).subspan(random.below(calibration.comb.width()), 1)) {
  random.shuffle(pages);
}

std::vector<Access> LoneLines::priming(int uses) const {
  std::vector<Access> accesses;
  const auto add = [&](Access::Kind kind, Pages pages, Slots slots) {
    const std::size_t step = kLoadsPerAccess / slots.size();
    for (std::size_t first = 0; first < pages.size(); first += step) {
      accesses.push_back({kind, pages.subspan(first, std::min(step, pages.size() - first)), slots});
    }
  };
  // Arm's caches may replace lines at random. Then one push leaves some lines in the L2, and what a
  // priming loses depends on where the lines were before it.
  const bool is_thorough = calibration_.times_chains;
  add(Access::Kind::kTouch, is_thorough ? pages_ : Pages{}, slot_);
  add(Access::Kind::kFlush, pages_, slot_);
  for (int use = 0; use < uses; ++use) {
    add(Access::Kind::kTouch, pages_, slot_);
    for (int push = 0; push < (is_thorough ? 2 : 1); ++push) {
      add(Access::Kind::kTouch, pushers_, calibration_.comb.slots(base_));
    }
  }
  return accesses;
}

std::vector<Reference> LoneLines::references(Pages pages) const {
  return {
      {{}, std::vector(kPaceTimings * kPaceLoads, line_of(pages.back(), slot_[0])), kPaceTimings},
      {{{Access::Kind::kFlush, pages, slot_}},
       lines_at(pages, slot_[0]),
       pages.size() / kChainLines}};
}

std::optional<double> LoneLines::cached_share(Core& core, Pages pages) const {
  const std::vector<Line> lines = lines_at(pages, slot_[0]);
  std::vector<Ticks> ticks(calibration_.times_chains ? lines.size() / kChainLines : lines.size());
  core.flush(pages, Comb::beside(base_));
  core.time(lines, ticks);
  if (!calibration_.times_chains) {
    const auto is_hit = [&](Ticks took) { return took <= calibration_.line_llc_limit; };
    return ratio(std::ranges::count_if(ticks, is_hit), std::ssize(ticks));
  }
  std::vector<std::vector<Ticks>> known;
  for (const Reference& reference : references(pages)) {
    reference.take(core, known.emplace_back(reference.timings));
  }
  const std::optional<ChainScale> scale = ChainScale::of(calibration_, known[1], known[0]);
  return scale ? std::optional(scale->cached_share(ticks)) : std::nullopt;
}

std::optional<Survival> LoneLines::survival(Core& core) const {
  perform(core, priming(2));
  const Instant used = core.now();
  Survival found{.fresh = cached_share(core, group(kAges)).value_or(0), .aged = {}};
  if (found.fresh < kLeastFreshShare) {
    return std::nullopt;
  }
  bool some_are_left = true;
  for (std::size_t age = 0; age < kAges; ++age) {
    if (!some_are_left) {
      found.aged.at(age) = 0;
      continue;
    }
    core.sleep_until(used + age_of(age));
    if (core.expired()) {
      break;
    }
    if (core.now() <= used + scaled(age_of(age), kMostLateness)) {
      found.aged.at(age) = cached_share(core, group(age));
      some_are_left = found.aged.at(age).value_or(1) > kNoneLeft;
    }
  }
  return found;
}

LoneLines::Kept LoneLines::kept_after(Core& core, Duration wait) const {
  perform(core, priming(2));
  const std::optional<double> fresh = cached_share(core, group(kAges));
  core.sleep_until(core.now() + wait);
  const std::optional<double> aged = cached_share(core, pages_.first(kAges * kLinesPerAge));
  return fresh && aged ? Kept{*fresh, *aged} : Kept{};
}

WindowPlan LoneLines::plan() const {
  WindowPlan plan;
  plan.prime = priming(1);
  plan.before_probe = {{Access::Kind::kFlush, pages_, Comb::beside(base_)}};
  plan.probe = lines_at(pages_, slot_[0]);
  if (calibration_.times_chains) {
    plan.references = references(pages_);
    plan.lines_per_timing = kChainLines;
    plan.warm_ups = 2;
  }
  return plan;
}

std::vector<double> LoneLines::kept_in_parts(const Round& round) const {
  std::vector<double> kept(kPages / kLinesPerAge);
  if (!calibration_.times_chains) {
    for (std::size_t line = 0; line < kPages; ++line) {
      kept[line % kept.size()] += round.ticks[line] <= calibration_.line_llc_limit ? 1 : 0;
    }
    return kept;
  }
  const auto scale = ChainScale::of(calibration_, round.references.at(1), round.references.at(0));
  if (!scale) {
    return {};
  }
  constexpr std::size_t kChainsInPart = kLinesPerAge / kChainLines;
  for (std::size_t part = 0; part < kept.size(); ++part) {
    kept[part] =
        kLinesPerAge *
        scale->cached_share(std::span(round.ticks).subspan(part * kChainsInPart, kChainsInPart));
  }
  return kept;
}

Sample LoneLines::count(const WindowResult& result) const {
  const std::vector<double> at_zero = kept_in_parts(result.zero);
  const std::vector<double> after_wait = kept_in_parts(result.waited);
  Sample sample;
  sample.method = RateMethod::kLoneLines;
  sample.exposure = result.waited.exposure - result.zero.exposure;
  // A round with no scale makes the window one whose lines never arrived.
  sample.by_color.resize(kPages / kLinesPerAge, {.lines = kLinesPerAge});
  for (std::size_t part = 0; part < std::min(at_zero.size(), after_wait.size()); ++part) {
    sample.by_color[part] = {kLinesPerAge, at_zero[part], after_wait[part]};
  }
  return sample;
}

// Compares how much the pushers slow the lines with how much the calibration's sweep did.
double LoneLines::chains_leaving_l2(Core& core) const {
  constexpr double kNearlyAsMuch = 0.85;
  std::vector<Ticks> pushed;
  std::vector<Ticks> in_l2;
  for (std::size_t index = 0; index <= kAges; ++index) {
    const std::vector<Line> lines = lines_at(group(index), slot_[0]);
    core.touch(group(index), slot_);
    core.touch(pushers_, calibration_.comb.slots(base_));
    for (std::vector<Ticks>* timings : {&pushed, &in_l2}) {
      core.flush(group(index), Comb::beside(base_));
      std::ranges::copy(time_chains(core, lines), std::back_inserter(*timings));
    }
  }
  return (quick_mean(pushed) - quick_mean(in_l2)) / kChainLines /
         (kNearlyAsMuch * (calibration_.llc_ticks - calibration_.l2_ticks));
}

// One line is too quick to tell the L2 from the LLC, so this times whole combs.
double LoneLines::leaving_l2(Core& core, Random& random) const {
  if (calibration_.times_chains) {
    return chains_leaving_l2(core);
  }
  const Comb comb = calibration_.color_comb;
  const std::size_t base = base_ % comb.bases();
  CombTimer timer(comb, random.fork());
  std::ptrdiff_t left = 0;
  for (std::size_t index = 0; index <= kAges; ++index) {
    core.touch(group(index), comb.slots(base));
    core.touch(pushers_, comb.slots(base));
    left += std::ranges::count_if(timer.time(core, group(index), base),
                                  [&](Ticks took) { return took > calibration_.comb_l2_limit; });
  }
  return ratio<std::ptrdiff_t>(left, kPages);
}

double LoneLines::kept_when_fresh(Core& core) const {
  perform(core, priming(2));
  return cached_share(core, pages_).value_or(0);
}

double LoneLines::kept_when_flushed(Core& core) const {
  perform(core, priming(2));
  core.flush(pages_, slot_);
  return cached_share(core, pages_).value_or(1);
}

double LoneLines::kept_when_half_flushed(Core& core) const {
  perform(core, priming(2));
  for (std::size_t page = 0; page < kPages; page += 2) {
    core.flush(pages_.subspan(page, 1), slot_);
  }
  return cached_share(core, pages_).value_or(0);
}

}  // namespace cachex
