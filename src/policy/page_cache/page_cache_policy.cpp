#include "policy/page_cache/page_cache_policy.h"

#include <linux/capability.h>
#include <spdlog/spdlog.h>

#include <numeric>

#include "config/quantities.h"

namespace cachex {
namespace {

constexpr std::array<const char*, CACHEX_RESULTS> kResultNames = {"placed",     "empty", "stale",
                                                                  "unsuitable", "large", "exempt"};

static_assert(PageCacheSettings::kMostCgroups <= CACHEX_LISTED_CGROUPS);

// Returns `later`, with the counters of `earlier` added.
cachex_stats continued(const cachex_stats& earlier, cachex_stats later) {
  std::ranges::transform(earlier.results, later.results, std::begin(later.results), std::plus{});
  for (const auto counter :
       {&cachex_stats::classified, &cachex_stats::won_back, &cachex_stats::shrunk,
        &cachex_stats::recolorings, &cachex_stats::dropped}) {
    later.*counter += earlier.*counter;
  }
  return later;
}

cachex_mode mode_for(const PageCacheSettings& settings) {
  if (settings.dry_run) {
    return CACHEX_DRY_RUN;
  }
  return settings.cgroups.empty() ? CACHEX_SCANS : CACHEX_LISTED;
}

}  // namespace

void PageCachePolicy::configure(const Settings& all) {
  settings_ = all.page_cache;
  per_color_metrics_ = all.per_color_metrics;
  pool_.set_budget(settings_.refill_cpu_percent / 100.0);
  obstacle_.clear();
}

void PageCachePolicy::tend(const Snapshot& snapshot, const BpfMaps* maps, Instant now) {
  trial_.advance(settings_, now);
  cgroups_.follow(settings_.enabled ? std::span<const std::string>(settings_.cgroups)
                                    : std::span<const std::string>{},
                  now);
  has_order_ = !snapshot.hottest_first.empty() && now < snapshot.rate_health().expires;
  if (!trial_.wants_action() && !(settings_.enabled && settings_.dry_run)) {
    stop();
    return;
  }
  if (maps == nullptr || !snapshot.geometry) {
    stop();
    if (maps == nullptr) {
      obstacle_.note_until(no_maps(), now);
    } else if (snapshot.no_colors) {
      obstacle_.note_until(*snapshot.no_colors, now);
    }
    return;
  }
  const PagePool::Session wanted = {snapshot.geometry->palette_epoch, snapshot.geometry->colors,
                                    settings_.pool_size, mode_for(settings_)};
  // Sets break when the host remaps pages, even if it happens to spare the palette.
  const std::uint64_t broken_sets =
      snapshot.totals.rebuilds.at(static_cast<std::size_t>(Rebuild::kBrokenSets));
  if (std::exchange(broken_sets_, broken_sets) != broken_sets || session_ != wanted) {
    stop();
  }
  if (!session_ && obstacle_.allows_try(now)) {
    start(wanted, *maps, now);
  }
  if (session_) {
    update_list(now);
  }
}

void PageCachePolicy::start(const PagePool::Session& wanted, const BpfMaps& maps, Instant now) {
  if (const Result<> started = pool_.start(wanted, maps.state()); !started) {
    obstacle_.note(with_drop_in(started.error(), CAP_SYS_ADMIN, "page-cache.conf"), now);
    return;
  }
  session_ = wanted;
  listed_ids_.clear();
  obstacle_.clear();
  spdlog::info("The page-cache pool is filling to {}{}", format_size(wanted.bytes),
               wanted.mode == CACHEX_DRY_RUN ? ", for a dry run" : "");
}

void PageCachePolicy::update_list(Instant now) {
  const std::vector<std::uint64_t> ids = cgroups_.ids();
  if (std::exchange(listed_ids_, ids) == ids) {
    return;
  }
  if (const Result<> listed = pool_.list(ids); !listed) {
    stop();
    obstacle_.note(listed.error(), now);
  }
}

void PageCachePolicy::stop() {
  if (std::exchange(session_, std::nullopt)) {
    earlier_stats_ = continued(earlier_stats_, pool_.stop());
    spdlog::info("The page-cache pool is given back");
  }
}

FeatureState PageCachePolicy::state() const {
  const bool is_hooked = session_ && session_->mode != CACHEX_DRY_RUN;
  return trial_.state("page_cache", is_hooked && has_order_,
                      is_hooked && !has_order_
                          ? "the colors have no fresh order yet. If that lasts, run cachex doctor"
                          : obstacle_.message());
}

void PageCachePolicy::report(MetricSet& metrics, const Snapshot& snapshot) const {
  if (!settings_.enabled) {
    return;
  }
  cgroups_.report(metrics);
  if (!snapshot.hottest_first.empty()) {
    metrics.add("cachex_page_cache_hottest_color",
                "The color that the page cache goes to first, or in a dry run would.", {},
                snapshot.hottest_first.front());
  }
  const cachex_stats stats = continued(earlier_stats_, pool_.stats().value_or(cachex_stats{}));
  metrics.add(
      "cachex_page_cache_pool_bytes", "Memory that the module holds, in all colors.", {},
      kPageBytes * std::reduce(std::begin(stats.pool), std::end(stats.pool), stats.unsorted));
  for (Color color = 0; per_color_metrics_ && session_ && color < session_->colors; ++color) {
    metrics.add("cachex_page_cache_pool_pages", "Pages of one color that the module holds.",
                {{"color", std::to_string(color)}}, stats.pool[color]);
  }
  for (std::size_t result = 0; const std::uint64_t pages : stats.results) {
    metrics.add("cachex_page_cache_allocations_total",
                "Pages that the page cache asked for: placed, or why the kernel chose instead.",
                {{"result", kResultNames.at(result++)}}, pages);
  }
  for (const auto& [source, pages] :
       {std::pair("classified", stats.classified), std::pair("won_back", stats.won_back)}) {
    metrics.add("cachex_page_cache_refilled_pages_total", "Pages that came into the pool.",
                {{"source", source}}, pages);
  }
  metrics.add("cachex_page_cache_shrunk_pages_total",
              "Pages that the pool gave back under memory pressure.", {}, stats.shrunk);
  metrics.add("cachex_page_cache_recolorings_total",
              "Passes that dropped placed pages after the hottest color changed.", {},
              stats.recolorings);
  metrics.add("cachex_page_cache_dropped_pages_total", "Clean pages that recolorings dropped.", {},
              stats.dropped);
}

}  // namespace cachex
