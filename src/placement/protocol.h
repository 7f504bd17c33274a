// How the keeper works with a program's processes.
//
// Each process attaches the plan, a read-only segment of System V shared memory. When one of its
// threads has used enough CPU time, that thread stops for a *turn*, and a short-lived *mover*,
// which shares the process's memory, connects to the keeper and carries out its orders.
#pragma once

#include <sys/un.h>

#include <atomic>
#include <string_view>

#include "color/page_sorter.h"

namespace cachex {

// Holds "SEGMENT:TOKEN:SECCOMP_FILTERS" in decimal. Only a process that knows the token gets a
// turn.
inline constexpr const char* kPlanVariable = "CACHEX_RUN_PLAN";
inline constexpr std::string_view kPreloadLibrary = "libcachex_preload.so";

// A thread is asked whether a turn is due each time that it has used this much CPU time.
inline constexpr Duration kTick = std::chrono::milliseconds(4);

// Sightings are what the latest ticks have found in the registers, in no order. Each is the number
// of a block of this size that an address lay in, or marks one tick, or is 0.
inline constexpr std::size_t kSightedBytes = 256 * 1024;
inline constexpr std::uint32_t kSightingOfTick = 1;
using Sightings = std::array<std::uint32_t, 512>;

// The start of the segment. The filters' pages follow from kFirstFilterPage on, color by color.
struct PlacementPlan {
  // A library of another version, as after an upgrade, places nothing.
  static constexpr std::uint64_t kVersion = 0x6361'6368'6578'0003;
  static constexpr std::size_t kFirstFilterPage = 1;

  // How far the processes have come with the present goal, for `cachex recolor`.
  struct Progress {
    std::atomic<std::uint64_t> turns;  // only of processes that have yet to finish
    std::atomic<std::uint64_t> resident, placed, refused;
    std::atomic<bool> is_done;
  };

  std::uint64_t version;
  SorterSettings sorter;
  std::uint64_t palette_epoch;
  sockaddr_un keeper_address;
  sockaddr_un request_address;
  int keeper;
  // These are the values of `cachex run` itself. A process in which either differs takes no turns.
  std::uint64_t pid_namespace;
  std::uint64_t seccomp_filters;
  // CPU time that a process uses before its first turn, and after one that failed.
  Duration first_rest;
  // While this is false, a turn would have to wait, and is put off.
  std::atomic<bool> keeper_is_free;
  // Counts the changes of colors. Each ends every process's rest.
  std::atomic<std::uint64_t> goal;
  Progress progress;

  // Fills `pages` with the addresses that the filters have in this process.
  void list_filters(std::span<Page> pages) const {
    for (std::size_t i = 0; i < pages.size(); ++i) {
      pages[i] = Page{reinterpret_cast<std::uintptr_t>(this) + (kFirstFilterPage + i) * kPageBytes};
    }
  }
};
static_assert(sizeof(PlacementPlan) <= PlacementPlan::kFirstFilterPage * kPageBytes);

// The mover's first message.
struct Greeting {
  std::uint64_t token;
  int process;
  // Tells a program from the one that had the same process id before an exec.
  Instant born;
  int cpu;
  int node;
  Duration worked;  // CPU time, since the last turn
  Duration held;    // how long the last turn took
  Sightings sightings;
};

struct Order {
  static constexpr std::size_t kMostPages = 64;
  enum class Kind {
    kMeasure,   // say which colors the pages have
    kCheck,     // say whether the pages, which are adjacent, may be moved
    kMove,      // have the kernel copy them to new frames
    kCollapse,  // have it make a huge page of the stretch that starts at the first page
    kSplit,     // have it split the huge page that starts there
    kRefuseHugePages,
    kRest,  // end the turn
  };

  Kind kind;
  std::size_t count;
  std::array<Page, kMostPages> pages;
  std::size_t variety;  // for kMeasure: the number of colors to expect
  Duration rest;        // for kRest: CPU time until the next turn
};

struct Answer {
  bool agrees;
  std::array<ColorByte, Order::kMostPages> colors;
};

// What `cachex recolor` sends to the keeper.
struct RecolorRequest {
  std::uint64_t colors;  // one bit for each
  double cpu_share;      // 0 leaves it as it is
  std::array<char, 2048> followed_metrics;
};

// A request was refused if either of the last two is set.
struct RecolorAnswer {
  std::uint64_t goal = 0;
  std::size_t guests_colors = 0;  // A guest counts on having this many.
  bool has_broken_filters = false;
};

}  // namespace cachex
