#include "color/color_model.h"

#include <fmt/format.h>

namespace cachex {
namespace {

constexpr std::size_t kMemoryHeadroom = 16 * kMiB;
constexpr std::size_t kPagesPerTask = 512;
// Work of another tenant on the same core spoils an attempt now and then.
constexpr int kAttempts = 8;
constexpr std::size_t kTestPages = 1024;

// A missing filter leaves its color's pages without one, and so does a doubled filter.
Result<> test_filters(Core& core, const ColorModel& model, Pages pool, Random& random) {
  std::vector<Page> sample(pool.begin(), pool.end());
  const std::vector<Page> used = model.filters.all_pages();
  std::erase_if(sample, [&](Page page) { return std::ranges::count(used, page) > 0; });
  random.shuffle(sample);
  sample.resize(std::min(sample.size(), kTestPages));
  const auto colors = Classifier(model.calibration, model.filters).classify(core, sample, random);
  const auto unknown = static_cast<std::size_t>(std::ranges::count(colors, std::optional<Color>{}));
  if (unknown > sample.size() / 256) {
    return fail(Cause::kColors,
                fmt::format("found {} page colors, but {} of {} pages fit none of them. If that "
                            "lasts, this CPU's L2 is too noisy or of an unknown design: please "
                            "report it with the output of lscpu",
                            model.filters.colors(), unknown, sample.size()));
  }
  return {};
}

Result<> try_learning(TaskRunner& runner, ColorModel& model, Pages pool, Random& random) {
  Result<Calibration> calibration;
  CACHEX_TRY(runner.for_each(
      1, false, [&](Core& core, std::size_t) { calibration = calibrate(core, pool, random); }));
  CACHEX_TRY(calibration);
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

}  // namespace

Result<std::vector<Page>> grow_within_memory(Machine& machine, Arena& arena, std::size_t count) {
  const std::size_t needed = count * kPageBytes + kMemoryHeadroom;
  if (const std::size_t available = machine.memory().available_bytes; available < needed) {
    return fail(Cause::kMemory,
                fmt::format("too little memory: the next step needs {} MiB and {} MiB are "
                            "available. Free some, or raise the memory limit of cachex to 320 MiB",
                            needed / kMiB, available / kMiB));
  }
  return arena.grow(count);
}

Result<ColorModel> learn_colors(TaskRunner& runner, const std::optional<Palette>& previous,
                                Random& random) {
  ColorModel model;
  model.arena = runner.machine().new_arena();
  const auto pool = grow_within_memory(runner.machine(), *model.arena, kCalibrationPages);
  CACHEX_TRY(pool);
  CACHEX_TRY(runner.for_each(parts(*pool), false, [&](Core& core, std::size_t index) {
    core.populate(part(*pool, index));
  }));
  Result<> learned = try_learning(runner, model, *pool, random);
  for (int attempt = 1; attempt < kAttempts && !learned && learned.error().cause != Cause::kStopped;
       ++attempt) {
    learned = try_learning(runner, model, *pool, random);
  }
  CACHEX_TRY(learned);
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
