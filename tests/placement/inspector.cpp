// Finds the colors of pages from inside the process that has them, with a calibration and filters
// of its own. Python calls it directly; in QEMU and cachex_writers it answers requests through
// files.
#include <fmt/format.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "color/color_model.h"
#include "color/page_sorter.h"
#include "machine/arch/system_calls.h"
#include "machine/linux/linux_machine.h"
#include "placement/program.h"
#include "support/color_by_vote.h"

namespace cachex {
namespace {

// Ignores the ticks of `cachex run`, which would give the inspector's own pages colors too.
class NoTurns {
 public:
  NoTurns() { swap_action(); }
  ~NoTurns() { swap_action(); }

 private:
  void swap_action() {
    constexpr int kTickSignal = 32;
    const auto given = action_;
    preload::sys(SYS_rt_sigaction, kTickSignal, &given, &action_, sizeof(std::uint64_t));
  }

  std::array<std::uintptr_t, 4> action_ = {reinterpret_cast<std::uintptr_t>(SIG_IGN)};
};

Result<std::size_t> inspect(std::uintptr_t start, std::span<ColorByte> colors) {
  constexpr std::size_t kPagesPerTask = 256;
  const NoTurns no_turns;
  LinuxMachine machine;
  TopologyTracker tracker(machine);
  TaskRunner runner(machine, tracker);
  Random random = Random::unpredictable();
  const Result<ColorModel> model = learn_colors(runner, std::nullopt, 2048 * kMiB, random);
  CACHEX_TRY(model);
  const Classifier classifier(model->calibration, model->filters);
  for (std::size_t first = 0; first < colors.size(); first += kPagesPerTask) {
    std::vector<Page> pages;
    for (std::size_t i = first; i < std::min(first + kPagesPerTask, colors.size()); ++i) {
      pages.push_back(Page{start + i * kPageBytes});
    }
    CACHEX_TRY(runner.for_each(1, false, [&](Core& core, std::size_t) {
      // Twice, and the slow way where those differ, so that its own errors hardly count.
      const auto once = classifier.classify(core, pages, random);
      const auto again = classifier.classify(core, pages, random);
      for (std::size_t i = 0; i < pages.size(); ++i) {
        std::optional<Color> color = once[i] == again[i] ? once[i] : std::nullopt;
        for (int attempt = 0; attempt < 3 && !color; ++attempt) {
          color = color_by_vote(core, *model, pages[i], random);
        }
        colors[first + i] = color.value_or(kNoColor);
      }
    }));
  }
  return model->filters.colors();
}

// Each line of the pipe `requests` is "ADDRESS PAGES". The pipe `answers` gets a byte for each
// page.
void answer_requests(const std::filesystem::path& directory) {
  sigset_t all{};
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  std::uintptr_t start = 0;
  for (std::size_t count = 0; std::ifstream(directory / "requests") >> start >> count;) {
    std::vector<ColorByte> colors(count, kNoColor);
    std::ignore = inspect(start, colors);
    std::ofstream(directory / "answers") << std::string(colors.begin(), colors.end());
  }
}

[[gnu::constructor]] void start_answering() {
  const std::string_view name = program_invocation_short_name;
  if (const char* directory = secure_getenv("CACHEX_INSPECTOR_PIPES");
      directory != nullptr && (is_qemu(name) || name == "cachex_writers")) {
    std::thread(answer_requests, directory).detach();
  }
}

}  // namespace
}  // namespace cachex

// Returns the number of colors that there are, or 0.
extern "C" std::size_t inspect_colors(std::uintptr_t start, std::size_t pages,
                                      cachex::ColorByte* colors) {
  const auto count = cachex::inspect(start, {colors, pages});
  if (!count) {
    fmt::print(stderr, "{}\n", count.error().message());
  }
  return count.value_or(0);
}
