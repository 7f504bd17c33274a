#include "report/wording.h"

#include <fmt/format.h>

#include <cmath>
#include <sstream>

#include "base/cpu_list.h"
#include "contention/rank.h"

namespace cachex {
namespace {

constexpr std::array<std::string_view, kTierNames.size()> kNeighborsDo = {
    "Neighbors barely touch this cache", "Neighbors put mild pressure on this cache",
    "Neighbors keep this cache busy", "Neighbors churn this cache hard"};

constexpr double kWorthSaying = 0.03;

std::string whose(const LlcReading& llc, const Rate& all_causes) {
  if (!llc.rates.neighbors || !llc.tier) {
    return "Cannot tell whose work evicts lines here, since too few windows ran without this VM's "
           "own";
  }
  const Rate& neighbors = *llc.rates.neighbors;
  const std::string_view neighbors_do = kNeighborsDo.at(*llc.tier);
  if (!significantly_hotter(all_causes, neighbors)) {
    return std::string(neighbors_do);
  }
  return fmt::format("{}, and this VM's own work causes about {:.0f} % of the evictions",
                     neighbors_do, 100 * (1 - neighbors.per_second / all_causes.per_second));
}

std::string headline(const Slowdown& slowdown) {
  std::vector<std::string> parts;
  double sum = 0;
  for (const Cause cause : kCauses) {
    const std::optional<double> part = slowdown.by_cause.at(cause);
    // The running sum is rounded, so that the parts add up to the total.
    const long before = std::lround(100 * sum);
    sum += part.value_or(0);
    parts.push_back(
        fmt::format("{} {}", kCauseWords.at(cause),
                    part ? std::to_string(std::lround(100 * sum) - before) : "unknown"));
  }
  return fmt::format(
      "Ordinary programs run {} {} % slower here than on a quiet host (an estimate, ± {:.0f}): {}.",
      slowdown.is_complete() ? "about" : "at least", std::lround(100 * sum),
      std::max(1.0, 100 * slowdown.uncertainty), fmt::join(parts, ", "));
}

std::string signals_in_words(const ByCause<std::optional<double>>& signals) {
  constexpr ByCause<std::string_view> kPhrases = {
      "{:.0f} % of the data in use is evicted within milliseconds", "a miss takes {:.0f} % longer",
      "the core is shared {:.0f} % of the time", "a cycle takes {:.0f} % longer"};
  std::vector<std::string> parts;
  for (const Cause cause : kCauses) {
    if (const std::optional<double> signal = signals.at(cause)) {
      parts.push_back(fmt::format(fmt::runtime(kPhrases.at(cause)), 100 * *signal));
    }
  }
  return fmt::format("Against a quiet host, {}.", fmt::join(parts, ", "));
}

}  // namespace

std::vector<std::string> wrapped(const std::string& text, std::size_t columns,
                                 std::string_view indent) {
  std::istringstream words(text);
  std::vector<std::string> lines;
  for (std::string word; words >> word;) {
    if (lines.empty() || lines.back().size() + 1 + word.size() > columns) {
      lines.push_back(std::string(indent) + word);
    } else {
      lines.back() += " " + word;
    }
  }
  return lines;
}

std::string format_bytes(std::size_t bytes) {
  const double mebibytes = ratio(bytes, kMiB);
  return fmt::format("{:.{}f} MiB", mebibytes, mebibytes < 10 && bytes % kMiB != 0 ? 1 : 0);
}

std::string format_interval_and_age(const EffectiveSize& size) {
  const double age = seconds(size.age);
  return fmt::format(
      "{} to {}, measured {} ago", format_bytes(size.low_bytes), format_bytes(size.high_bytes),
      age < 120 ? fmt::format("{:.0f} s", age) : fmt::format("{:.0f} min", age / 60));
}

std::string format_half_life(const Rate& rate) {
  const std::optional<double> half_life = rate.half_life_seconds();
  if (!half_life || *half_life >= 1) {
    return "over a second";
  }
  return fmt::format("{}{:.{}f} ms", rate.is_lower_bound ? "under " : "", 1000 * *half_life,
                     *half_life < 0.001 ? 2 : static_cast<int>(*half_life < 0.01));
}

std::string format_rate(const Rate& rate) {
  return rate.is_lower_bound ? fmt::format("over {:.0f}", rate.per_second)
                             : fmt::format("{:.0f} ± {:.0f}", rate.per_second, rate.uncertainty);
}

std::string format_cpus(std::span<const CpuId> cpus) {
  return fmt::format("vCPU{} {}", cpus.size() == 1 ? "" : "s", format_cpu_list(cpus));
}

std::string format_retention(const Retention& retention) {
  const double milliseconds = 1000 * seconds(retention.age);
  return fmt::format("{}{:.{}f} ms", retention.is_lower_bound ? "over " : "", milliseconds,
                     milliseconds < 10 && !retention.is_lower_bound ? 1 : 0);
}

std::string format_core(const CoreReading& core) {
  return fmt::format(
      "{:.1f} GHz, {:.0f} % of its best speed; {}", core.hertz / 1e9, 100 * core.speed_ratio,
      core.sibling_is_ours ? "its sibling thread is ours"
                           : fmt::format("sibling thread {:.0f} % busy", 100 * core.sibling_busy));
}

std::vector<std::string> host_verdict(const Snapshot& snapshot) {
  std::vector<std::string> sentences;
  if (const std::optional<Slowdown>& slowdown = snapshot.slowdown) {
    sentences.push_back(headline(*slowdown));
    if (slowdown->cache_heavy >=
        std::max(1.5 * slowdown->total(), slowdown->total() + kWorthSaying)) {
      sentences.push_back(slowdown->cache_heavy < 1
                              ? fmt::format("Cache-heavy programs lose far more, about {:.0f} %.",
                                            100 * slowdown->cache_heavy)
                              : fmt::format("Cache-heavy programs take about {:.0f} times as long.",
                                            1 + slowdown->cache_heavy));
    }
    if (slowdown->own_work >= kWorthSaying) {
      sentences.push_back(
          fmt::format("This VM's own evictions add about {:.0f} %.", 100 * slowdown->own_work));
    }
  } else if (!snapshot.has_weights && snapshot.signals != decltype(snapshot.signals){}) {
    sentences.push_back(signals_in_words(snapshot.signals));
    sentences.emplace_back(
        "There is no estimate of the slowdown, since no weights have been fitted on this kind of "
        "CPU.");
  } else {
    sentences.emplace_back("There is no estimate of how much the host slows programs.");
  }
  if (snapshot.steal_share) {
    sentences.push_back(fmt::format("Steal time is {:.1f} %.", 100 * *snapshot.steal_share));
  }
  return sentences;
}

bool some_color_stands_out(const LlcReading& llc) {
  return std::ranges::any_of(llc.by_color,
                             [](const Rates& color) { return color.all_causes_rank > 0; });
}

std::string verdict(const LlcReading& llc) {
  if (!llc.rates.all_causes) {
    return "No undisturbed window has run here lately, so there is no eviction rate.";
  }
  // These are measured while this VM's work runs, so they blame nobody.
  std::vector<std::string> left;
  if (llc.retention) {
    left.push_back(fmt::format("data in use stays cached for {}{}",
                               llc.retention->is_lower_bound ? "" : "about ",
                               format_retention(*llc.retention)));
  }
  if (llc.effective_size) {
    left.push_back(fmt::format("a working set above about {} runs mostly from memory",
                               format_bytes(llc.effective_size->bytes)));
  }
  if (left.empty()) {
    left.push_back("half of the data that is used once is gone after " +
                   format_half_life(*llc.rates.all_causes));
  }
  return fmt::format("{}. From all causes together, {}.", whose(llc, *llc.rates.all_causes),
                     fmt::join(left, ", and "));
}

}  // namespace cachex
