#include "placement/keeper.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>

#include <numeric>

#include "os/futex.h"
#include "os/system_files.h"
#include "placement/control.h"
#include "placement/messages.h"
#include "placement/metrics_source.h"

namespace cachex {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPeriod = 250ms;
// A process that has had no turn for so long is asleep, and no stock is held for it.
constexpr Duration kAsleepAfter = 30s;
// About what one turn can place.
constexpr std::size_t kFramesPerTurn = 256;

constexpr std::size_t pages_in(std::size_t mebibytes) { return mebibytes * kMiB / kPageBytes; }
constexpr std::size_t kSmallStock = pages_in(24);
constexpr std::size_t kLeastAvailableForStock = pages_in(48);
// Huge pages and new filters take memory that the kernel cannot take back at once.
constexpr std::size_t kPlentyAvailable = pages_in(256);
constexpr std::size_t kMostForRenewal = pages_in(256);
constexpr std::size_t kFastestGrowthPerSecond = pages_in(4096);
constexpr std::size_t kLeastAvailableToStay = pages_in(16);

Duration own_cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

}  // namespace

Keeper::Keeper(SharedPlan& shared, PlacementGoal goal, std::uint64_t token, FileDescriptor movers,
               FileDescriptor requests)
    : shared_(shared),
      goal_(std::move(goal)),
      token_(token),
      movers_(std::move(movers)),
      requests_(std::move(requests)),
      has_strict_overcommit_(read_system_file("/proc/sys/vm/overcommit_memory").starts_with('2')),
      began_with_huge_pages_(goal_.keeps_huge_pages),
      next_reading_(steady_now() + Follower::kInterval) {
  tidy();
}

Result<Keeper> Keeper::open(SharedPlan& shared, PlacementGoal goal, std::uint64_t token) {
  PlacementPlan& plan = *shared.plan;
  Result<FileDescriptor> movers = listen_at_new_address(plan.keeper_address);
  CACHEX_TRY(movers);
  Result<FileDescriptor> requests = listen_at_new_address(plan.request_address);
  CACHEX_TRY(requests);
  struct stat pid_namespace{};
  stat("/proc/self/ns/pid", &pid_namespace);
  plan.version = PlacementPlan::kVersion;
  plan.keeper = getpid();
  plan.pid_namespace = pid_namespace.st_ino;
  plan.seccomp_filters =
      number_after(read_system_file("/proc/self/status"), "Seccomp_filters").value_or(0);
  plan.first_rest = Allowance(goal.cpu_share).usual_rest();
  return Keeper(shared, std::move(goal), token, std::move(*movers), std::move(*requests));
}

void Keeper::serve(int other, const std::function<void(const Tally&)>& counted) {
  // The less memory is left, the sooner a program can take it, and in some cgroups the OOM killer
  // takes every process and not just the keeper.
  const Duration period = std::clamp<Duration>(
      scaled(1s,
             ratio(std::min(available_pages_, kFastestGrowthPerSecond), kFastestGrowthPerSecond)),
      4ms, kPeriod);
  std::array<pollfd, 3> watched = {
      {{movers_.get(), POLLIN, 0}, {other, POLLIN, 0}, {requests_.get(), POLLIN, 0}}};
  for (const Instant end = steady_now() + period; steady_now() < end && watched[1].revents == 0;) {
    shared_.plan->keeper_is_free = !has_broken_filters_;
    poll(watched.data(), watched.size(),
         static_cast<int>(std::max<Duration>(end - steady_now(), 0s) / 1ms + 1));
    shared_.plan->keeper_is_free = false;
    if (auto turn = watched[0].revents != 0 ? Turn::accept(movers_, token_) : std::nullopt) {
      take(*turn, counted);
    }
    if (watched[2].revents != 0) {
      answer_request(requests_, [&](const RecolorRequest& request) { return recolor(request); });
    }
  }
  tidy();
  follow_readings();
  renew_broken_filters();
}

bool Keeper::may_stay() const { return available_pages_ >= kLeastAvailableToStay; }

void Keeper::take(Turn& turn, const std::function<void(const Tally&)>& counted) {
  const Instant start = steady_now();
  const Greeting& greeting = turn.greeting();
  PlacedProcess& process = process_for(greeting);
  if (!process.space.is_visible() || !Affinity(just(CpuId{greeting.cpu})).apply(0)) {
    processes_.erase(greeting.process);
    return;
  }
  FrameStock& stock = stocks_.try_emplace(greeting.node, shared_.classifier).first->second;
  stock.limit_to(most_stock_pages());
  has_used_filters_ = true;
  turn.work_with(stock, blindness_);
  const bool is_awaited =
      !process.placer.has_passed() && (process.predates_goal || !has_any_passed());
  const Placer::Stop stop = process.work(turn, stock, available_pages_ >= kPlentyAvailable);
  // The tally is passed on before the turn ends, since the program may exit right after it.
  counted(total());
  turn.end(process.allowance.end_turn(steady_now() - start, process.is_idle()));
  step_aside(greeting);
  if (stop == Placer::Stop::kEndedPass && stock.is_spent()) {
    stock.release();
  } else if (!process.is_idle()) {
    restock(stock, process.allowance);
  }
  everywhere_.apply(0);
  shared_.plan->progress.turns += is_awaited ? 1 : 0;
  publish_progress();
}

// Leaves the CPU of the turn, which the program's thread needs again. Frames come from the NUMA
// node that the keeper runs on, so it stays on the program's.
void Keeper::step_aside(const Greeting& greeting) const {
  std::vector<CpuId> near = parse_cpu_list(
      read_system_file(fmt::format("/sys/devices/system/node/node{}/cpulist", greeting.node)));
  std::erase_if(
      near, [&](CpuId cpu) { return !everywhere_.contains(cpu) || number(cpu) == greeting.cpu; });
  Affinity(near).apply(0);
}

void Keeper::restock(FrameStock& stock, Allowance& allowance) {
  Duration before = own_cpu_time();
  const std::size_t enough = kFramesPerTurn / goal_.colors.size();
  for (bool may_dig = true; may_dig && allowance.left() > Duration{} &&
                            stock.least_count(goal_.colors) <= enough && !stock.is_spent();) {
    blindness_.note(stock.dig());
    may_dig = !blindness_.is_lasting();
    // Another of the program's threads may be waiting for this CPU.
    sched_yield();
    const Duration after = own_cpu_time();
    allowance.spend(after - std::exchange(before, after));
  }
}

PlacedProcess& Keeper::process_for(const Greeting& greeting) {
  std::unique_ptr<PlacedProcess>& process = processes_[greeting.process];
  if (process && process->born != greeting.born) {
    of_ended_ += process->tally;
    process.reset();
  }
  if (!process) {
    const SorterSettings& sorter = shared_.classifier.settings();
    process = std::make_unique<PlacedProcess>(greeting, goal_, began_with_huge_pages_,
                                              sorter.colors * sorter.l2_ways * kPageBytes);
  }
  return *process;
}

std::size_t Keeper::most_stock_pages() const {
  if (available_pages_ < kLeastAvailableForStock) {
    return 0;
  }
  // Even pages that the kernel may take count against a strict limit on committed memory.
  if (has_strict_overcommit_) {
    return kSmallStock;
  }
  // If every color is wanted, no frame is rejected, and the stock only evens out chance. A small
  // one does.
  const std::size_t half = available_pages_ / 2;
  return goal_.colors.size() < shared_.classifier.settings().colors ? half
                                                                    : std::min(half, kSmallStock);
}

Tally Keeper::total() const {
  Tally total = of_ended_;
  for (const auto& [id, process] : processes_) {
    total += process->tally;
  }
  return total;
}

bool Keeper::is_at_work() const {
  return std::ranges::any_of(processes_, [](const auto& entry) {
    return !entry.second->placer.is_settled() &&
           steady_now() - entry.second->last_turn < kAsleepAfter;
  });
}

bool Keeper::has_any_passed() const {
  return std::ranges::any_of(processes_,
                             [](const auto& entry) { return entry.second->placer.has_passed(); });
}

RecolorAnswer Keeper::recolor(const RecolorRequest& request) {
  if (has_broken_filters_) {
    return {.has_broken_filters = true};
  }
  std::vector<ColorByte> colors;
  for (Color color = 0; color < shared_.classifier.settings().colors; ++color) {
    if ((request.colors >> color & 1U) != 0) {
      colors.push_back(color);
    }
  }
  if (colors.empty() || (goal_.is_vm && colors.size() != goal_.colors.size())) {
    return {.guests_colors = goal_.colors.size()};
  }
  goal_.cpu_share = request.cpu_share > 0 ? request.cpu_share : goal_.cpu_share;
  goal_.coverage = Coverage::kAll;
  goal_.keeps_huge_pages &= colors.size() == shared_.classifier.settings().colors;
  goal_.followed_metrics = request.followed_metrics.data();
  follower_.forget();
  shared_.plan->first_rest = Allowance(goal_.cpu_share).usual_rest();
  change_colors(std::move(colors));
  return {.goal = shared_.plan->goal};
}

void Keeper::change_colors(std::vector<ColorByte> colors) {
  goal_.colors = std::move(colors);
  for (const auto& [id, process] : processes_) {
    process->pursue(goal_);
    process->predates_goal = true;
  }
  publish_progress();
  ++shared_.plan->goal;
}

void Keeper::publish_progress() {
  std::uint64_t resident = 0;
  std::uint64_t placed = 0;
  std::uint64_t refused = 0;
  bool is_any_behind = false;
  for (const auto& [id, process] : processes_) {
    resident += process->placer.resident_pages();
    placed += process->placer.placed_pages();
    refused += process->tally.short_of(Shortage::kKernel);
    // A program may never stop starting processes, so the new ones are not waited for.
    is_any_behind |= process->predates_goal && !process->placer.has_passed();
  }
  PlacementPlan::Progress& progress = shared_.plan->progress;
  progress.resident = resident;
  progress.placed = placed;
  progress.refused = refused;
  progress.is_done = has_any_passed() && !is_any_behind;
}

void Keeper::follow_readings() {
  if (goal_.followed_metrics.empty() || steady_now() < next_reading_) {
    return;
  }
  Result<ColorReadings> readings = read_color_readings_once(goal_.followed_metrics);
  next_reading_ = steady_now() + Follower::kInterval;
  if (!readings ||
      !check_palette(*readings, shared_.naming.epoch, shared_.classifier.settings().colors)) {
    follower_.forget();
  } else if (auto colors = follower_.add(std::move(readings->rates), goal_.colors)) {
    change_colors(std::move(*colors));
  }
}

void Keeper::renew_broken_filters() {
  if (std::exchange(has_used_filters_, false)) {
    filter_check_.repeat(shared_.classifier);
  }
  const bool is_needed =
      blindness_.is_lasting() || filter_check_.keeps_failing() || has_broken_filters_;
  if (!is_needed || steady_now() < next_renewal_ || available_pages_ < kPlentyAvailable) {
    return;
  }
  stocks_.clear();
  // A failure may leave some filters right and others not, so no turn is taken until the next try.
  has_broken_filters_ =
      !renew_filters(shared_, std::min(available_pages_ / 4, kMostForRenewal) * kPageBytes);
  blindness_ = {};
  filter_check_ = FilterCheck(shared_.classifier);
  next_renewal_ = steady_now() + renewal_delay_.next();
}

void Keeper::tidy() {
  available_pages_ = SystemFiles{}.memory().available_bytes / kPageBytes;
  std::erase_if(processes_, [&](const auto& entry) {
    const bool is_gone = entry.second->space.is_gone();
    of_ended_ += is_gone ? entry.second->tally : Tally{};
    return is_gone;
  });
  publish_progress();
  if (!is_at_work() || available_pages_ < kLeastAvailableForStock) {
    stocks_.clear();
  }
}

}  // namespace cachex
