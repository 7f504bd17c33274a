// Learns the L2's colors: calibrates, finds the filters and tests them, again and again until two
// attempts agree. The palette then reveals any color that the pool happened to lack.
#include "color/color_model.h"

#include <fmt/format.h>

#include "color/minimal_set.h"
#include "machine/chains.h"
#include "topology/groundwork.h"

namespace cachex {
namespace {

constexpr std::size_t kPagesPerTask = 512;
// Another tenant on the same core spoils attempts, at times for seconds. The rest after a failure
// grows by a step each time, to some eight seconds in all.
constexpr int kAttempts = 40;
constexpr Duration kPauseStep = std::chrono::milliseconds(10);
// The pool may be the cause too: after someone has freed pages by color, it is mostly of one color.
constexpr int kFailuresPerPool = 2;
constexpr std::size_t kTestPages = 1024;

// Too narrow a comb splits each color into several, which a wider sweep then joins.
bool comb_is_too_narrow(Core& core, const ColorModel& model, Random& random) {
  L2Test test(core, model.calibration, random);
  const auto& filters = model.filters.by_color;
  return std::any_of(filters.begin() + 1, filters.end(), [&](const auto& other) {
    return by_vote(4, [&] {
      return test.evicted(just(other.front()), filters.front(),
                          random.below(model.calibration.color_comb.bases()),
                          Comb(Comb::kMaxWidth)) != 0;
    });
  });
}

// A filter that is half of one color and half of another can just evict both colors. Three quarters
// of it cannot, while three quarters of a pure filter still do.
bool some_filter_is_mixed(Core& core, const ColorModel& model, Random& random) {
  L2Test test(core, model.calibration, random);
  const auto evicts = [&](Pages sweep, Page target) {
    return by_vote(3, [&] {
      return test.evicted(just(target), sweep,
                          random.below(model.calibration.color_comb.bases())) != 0;
    });
  };
  return std::ranges::any_of(model.filters.by_color, [&](Pages filter) {
    const std::size_t part = filter.size() * 3 / 4;
    return !evicts(filter.first(part), filter.back()) || !evicts(filter.last(part), filter.front());
  });
}

// Pages get no color if their color's filter is missing, and also if it has two filters.
Result<> test_filters(Core& core, const ColorModel& model, Pages pool, Random& random) {
  std::vector<Page> sample(pool.begin(), pool.end());
  const std::vector<Page> used = model.filters.all_pages();
  std::erase_if(sample, [&](Page page) { return std::ranges::count(used, page) > 0; });
  random.shuffle(sample);
  sample.resize(std::min(sample.size(), kTestPages));
  const auto colors = Classifier(model.calibration, model.filters).classify(core, sample, random);
  const auto unknown = static_cast<std::size_t>(std::ranges::count(colors, std::optional<Color>{}));
  // One filter that evicts every page is what a wrong limit looks like: no L2 is that small.
  if (model.filters.colors() < 2 || unknown > sample.size() / 256 ||
      comb_is_too_narrow(core, model, random) || some_filter_is_mixed(core, model, random)) {
    return fail(Reason::kColors,
                fmt::format("the {} page colors that were found do not sort all pages cleanly",
                            model.filters.colors()),
                "If that lasts, this CPU's L2 is too noisy or of an unknown design: please report "
                "it with the output of lscpu");
  }
  return {};
}

Result<> try_learning(TaskRunner& runner, ColorModel& model, Pages pool,
                      const std::optional<Calibration>& given, Random& random) {
  const Result<Calibration> calibration = given ? *given : calibrate_on(runner, pool, random);
  CACHEX_TRY(calibration);
  if (calibration->times_chains) {
    return fail(Reason::kTimer, "the timer has become too coarse for page colors");
  }
  model.calibration = *calibration;
  Result<> tested;
  CACHEX_TRY(runner.for_each(1, false, [&](Core& core, std::size_t) {
    model.filters = find_color_filters(core, model.calibration, pool, random);
    tested = test_filters(core, model, pool, random);
  }));
  return tested;
}

Pages part(Pages pages, std::size_t index) {
  const std::size_t first = index * kPagesPerTask;
  return pages.subspan(first, std::min(kPagesPerTask, pages.size() - first));
}

std::size_t parts(Pages pages) { return (pages.size() + kPagesPerTask - 1) / kPagesPerTask; }

// Earlier pools are kept, so each digs deeper into the free list: in growing steps, since a program
// confined to few colors leaves hundreds of MiB without them.
Result<std::vector<Page>> new_pool(TaskRunner& runner, ColorModel& model,
                                   std::size_t memory_limit) {
  const std::size_t step =
      std::max(kCalibrationPages, std::min(model.pages / 2, memory_limit / 16 / kPageBytes));
  const auto pages = grow_within_memory(runner.machine(), *model.arena, step);
  CACHEX_TRY(pages);
  model.pages += step;
  CACHEX_TRY(runner.for_each(parts(*pages), false, [&](Core& core, std::size_t index) {
    core.populate(part(*pages, index));
  }));
  return std::vector(pages->end() - kCalibrationPages, pages->end());
}

bool may_dig_deeper(const ColorModel& model, std::size_t memory_limit) {
  return 2 * model.pages * kPageBytes < memory_limit;
}

// Noise can slip a wrong count or comb past the tests, but hardly the same one twice. So this
// repeats until two attempts agree.
Result<> learn_until_sure(TaskRunner& runner, ColorModel& model, std::size_t memory_limit,
                          std::optional<Calibration> first_calibration, Random& random) {
  Result<std::vector<Page>> pool = new_pool(runner, model, memory_limit);
  CACHEX_TRY(pool);
  Error error{Reason::kColors, "each search found another number of page colors",
              "If that lasts, please report it with the output of lscpu"};
  std::pair<std::size_t, std::size_t> last;
  int failures = 0;
  for (int attempt = 0; attempt < kAttempts && error.reason != Reason::kStopped; ++attempt) {
    if (const Result<> learned =
            try_learning(runner, model, *pool, std::exchange(first_calibration, {}), random);
        !learned) {
      error = learned.error();
      runner.rest(attempt * kPauseStep);
      if (++failures % kFailuresPerPool == 0 && may_dig_deeper(model, memory_limit)) {
        pool = new_pool(runner, model, memory_limit).value_or(*pool);
      }
    } else if (const std::pair found(model.filters.colors(), model.calibration.comb.width());
               std::exchange(last, found) == found) {
      return {};
    }
  }
  return fail(error);
}

// An anchor has some color, wherever the host has moved it. So anchors that fit no filter prove
// that a color is missing.
Result<bool> lacks_a_color(TaskRunner& runner, const ColorModel& model,
                           const std::optional<Palette>& previous, Random& random) {
  const auto published = runner.machine().published_pages();
  auto anchors = previous.value_or(Palette{}).anchors;
  for (const auto& shared : published) {
    std::ranges::move(parse_palette(shared->label(), shared->pages()).value_or(Palette{}).anchors,
                      std::back_inserter(anchors));
  }
  const Classifier classifier(model.calibration, model.filters);
  bool lacks = false;
  CACHEX_TRY(runner.for_each(1, false, [&](Core& core, std::size_t) {
    lacks = std::ranges::any_of(anchors, [&](Pages of_one_color) {
      return 2 * std::ranges::count_if(
                     of_one_color,
                     [&](Page anchor) {
                       return !classifier.classify(core, just(anchor), random).front();
                     }) >
             std::ssize(of_one_color);
    });
  }));
  return lacks;
}

}  // namespace

Result<ColorModel> learn_colors(TaskRunner& runner, const std::optional<Palette>& previous,
                                std::size_t memory_limit, Random& random,
                                std::optional<Calibration> first_calibration) {
  if (const std::optional<Error> why = why_no_colors(runner.machine())) {
    return fail(*why);
  }
  ColorModel model;
  model.arena = runner.machine().new_arena();
  // Free pages may lack a color that another process has just picked out of them. Each new pool
  // digs deeper into the free list, through up to half of the memory limit.
  Result<bool> lacking = true;
  do {
    CACHEX_TRY(learn_until_sure(runner, model, memory_limit, std::exchange(first_calibration, {}),
                                random));
    lacking = lacks_a_color(runner, model, previous, random);
    CACHEX_TRY(lacking);
  } while (*lacking && may_dig_deeper(model, memory_limit));
  if (*lacking) {
    return fail(Reason::kColors,
                "the kernel's free memory lacks some color, as it does beside a program that is "
                "confined to that one",
                "Try again later, or with a higher memory limit");
  }
  runner.tracker().calibrate(model.calibration);
  const Result<Naming> naming =
      name_colors(runner, model.calibration, model.filters, previous, random);
  CACHEX_TRY(naming);
  model.naming = *naming;
  return model;
}

Result<std::vector<std::vector<Page>>> allocate_by_color(TaskRunner& runner, ColorModel& model,
                                                         std::size_t count, Random& random) {
  const auto pages = grow_within_memory(runner.machine(), *model.arena, count);
  CACHEX_TRY(pages);
  model.pages += count;
  const Classifier classifier(model.calibration, model.filters);
  std::vector<std::vector<std::optional<Color>>> colors(parts(*pages));
  std::vector<Random> randoms;
  std::generate_n(std::back_inserter(randoms), colors.size(), [&] { return random.fork(); });
  CACHEX_TRY(runner.for_each(colors.size(), false, [&](Core& core, std::size_t index) {
    core.populate(part(*pages, index));
    colors[index] = classifier.classify(core, part(*pages, index), randoms[index]);
  }));
  std::vector<std::vector<Page>> by_color(model.filters.colors());
  for (std::size_t i = 0; i < pages->size(); ++i) {
    if (const std::optional<Color> color = colors[i / kPagesPerTask][i % kPagesPerTask]) {
      by_color[*color].push_back((*pages)[i]);
    }
  }
  return by_color;
}

}  // namespace cachex
