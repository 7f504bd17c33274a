#include "profile/profiler.h"

#include <fmt/format.h>

#include <numeric>

#include "base/random.h"
#include "os/affinity.h"
#include "os/futex.h"
#include "plan/report.h"
#include "plan/shell_lines.h"
#include "profile/ballast.h"
#include "profile/timed_run.h"

namespace cachex {
namespace {

Result<TimedRun> time_with(const ProfileRequest& request, const std::string& colors) {
  std::vector<std::string> flags = request.run.flags();
  flags.insert(flags.end(), {"--colors", colors});
  return time_colored(request.command, last_allowed_cpu(), flags);
}

// Each run gets other colors, so that a color that a neighbor churns does not bend the curve.
std::string some_colors(std::size_t count, std::size_t machine_colors, Random& random) {
  ColorList colors(machine_colors);
  std::iota(colors.begin(), colors.end(), 0);
  random.shuffle(colors);
  colors.resize(count);
  std::ranges::sort(colors);
  return format_color_list(colors);
}

}  // namespace

CpuId last_allowed_cpu() {
  const Affinity allowed = Affinity::of_process();
  int cpu = kMaxCpus - 1;
  while (cpu > 0 && !allowed.contains(CpuId{cpu})) {
    --cpu;
  }
  return CpuId{cpu};
}

Result<std::size_t> warm_up(const ProfileRequest& request, const ProfileProgress& progress) {
  progress("Warming up");
  return time_with(request, "all").map([](const TimedRun& run) { return run.machine_colors; });
}

Result<std::vector<std::size_t>> counts_to_try(const ProfileRequest& request,
                                               std::size_t machine_colors) {
  std::vector<std::size_t> counts = {0, 1};
  for (const CpuId count : parse_cpu_list(
           request.counts.empty() ? fmt::format("1-{}", machine_colors) : request.counts)) {
    if (number(count) > 1) {
      counts.push_back(number(count));
    }
  }
  if (counts.back() > machine_colors) {
    return fail(Reason::kInput, fmt::format("--counts: this machine has {} colors", machine_colors),
                "Choose at most that");
  }
  return counts;
}

// Each round has every count once, in a new order, so that drift falls on all alike.
Result<ProfileRuns> time_in_rounds(const ProfileRequest& request, std::size_t machine_colors,
                                   std::vector<std::size_t> counts,
                                   const ProfileProgress& progress) {
  ProfileRuns runs;
  Random random = Random::unpredictable();
  const Instant start = steady_now();
  const std::size_t total = request.repeat * counts.size();
  for (std::size_t done = 0; done < total; ++done) {
    if (done % counts.size() == 0) {
      random.shuffle(counts);
    }
    const std::size_t count = counts[done % counts.size()];
    const std::string left =
        done == 0 ? ""
                  : fmt::format(", about {:.0f} s left",
                                seconds(steady_now() - start) * ratio(total - done, done));
    progress(fmt::format("Run {} of {}, with {}{}", done + 1, total,
                         count == 0 ? "ordinary pages" : count_of(count, "color"), left));
    const auto ballast = count == 0 ? hold_last_freed_pages(last_allowed_cpu()) : std::nullopt;
    const auto timed = count == 0 ? time_ordinary(request.command, last_allowed_cpu())
                                  : time_with(request, some_colors(count, machine_colors, random));
    CACHEX_TRY(timed);
    runs[count].push_back(*timed);
  }
  return runs;
}

}  // namespace cachex
