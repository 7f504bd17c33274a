#include "placement/preload/mover.h"

#include <linux/close_range.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "base/cpu_list.h"
#include "machine/arch/system_calls.h"
#include "machine/linux/timed_loads.h"

namespace cachex::preload {
namespace {

constexpr int kCollapseAdvice = 25;  // MADV_COLLAPSE, from Linux 6.1

// A thread of the program waits for as long as the mover does.
constexpr itimerval kPatience{.it_interval = {}, .it_value = {.tv_sec = 0, .tv_usec = 20'000}};

[[noreturn]] void leave() {
  sys(SYS_exit, 0);
  __builtin_unreachable();
}

// Another thread may unmap a page while it is being read.
void leave_on_faults_and_delays() {
  std::uint64_t signals = 0;
  for (const int signal : {SIGSEGV, SIGBUS, SIGSYS, SIGALRM}) {
    handle_signal(signal, [](int, siginfo_t*, void*) { leave(); }, 0);
    signals |= std::uint64_t{1} << (signal - 1U);
  }
  sys(SYS_rt_sigprocmask, SIG_UNBLOCK, &signals, nullptr, sizeof(signals));
  sys(SYS_setitimer, ITIMER_REAL, &kPatience, nullptr);
}

// Each CPU has its own list of free pages, and the keeper puts the new frames on this one's.
bool stay_on_this_cpu(Greeting& greeting) {
  std::array<std::uint64_t, kMaxCpus / 64> mask{};
  sys(SYS_getcpu, &greeting.cpu, &greeting.node);
  mask[greeting.cpu / 64] = std::uint64_t{1} << (greeting.cpu % 64U);
  return sys(SYS_sched_setaffinity, 0, sizeof(mask), mask.data()) == 0;
}

// Returns a socket that is connected to the keeper. It checks who answers, since anyone can take
// the address once the keeper is gone.
long connect_to_keeper(const PlacementPlan& plan) {
  // From here on the mover has descriptors of its own, and none of the program's.
  if (sys(SYS_close_range, 0, ~0U, CLOSE_RANGE_UNSHARE) != 0) {
    leave();
  }
  const long keeper = sys(SYS_socket, AF_UNIX, SOCK_SEQPACKET, 0);
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (sys(SYS_connect, keeper, &plan.keeper_address, sizeof(plan.keeper_address)) != 0 ||
      sys(SYS_getsockopt, keeper, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
      peer.pid != plan.keeper) {
    leave();
  }
  return keeper;
}

void measure(const PlacementPlan& plan, const Order& order, Answer& answer) {
  std::array<Page, SorterSettings::kMostFilterPages> filters;
  const std::size_t count = plan.sorter.colors * plan.sorter.pages_per_filter;
  plan.list_filters(std::span(filters).first(count));
  TimedLoads loads;
  PageSorter(loads, plan.sorter, Pages(filters).first(count), now().time_since_epoch().count())
      .sort(Pages(order.pages).first(order.count), order.variety,
            std::span(answer.colors).first(order.count));
}

bool has_numa_policy(Page page) {
  int policy = -1;
  sys(SYS_get_mempolicy, &policy, nullptr, 0, page, MPOL_F_ADDR);
  return policy != MPOL_DEFAULT;
}

// Migration would reset a NUMA policy of the program's, and would fetch pages from other nodes.
bool may_move(const Order& order, int own_node) {
  std::array<int, Order::kMostPages> nodes{};
  if (sys(SYS_move_pages, 0, order.count, order.pages.data(), nullptr, nodes.data(), 0) != 0) {
    return false;
  }
  for (std::size_t i = 0; i < order.count; ++i) {
    if (nodes[i] != own_node || has_numa_policy(order.pages[i])) {
      return false;
    }
  }
  return true;
}

// No node is named, so every page counts as misplaced. The kernel leaves those that anything else
// holds: a pipe, a device or another process.
bool migrate(Page first, std::size_t count) {
  return sys(SYS_mbind, first, count * kPageBytes, MPOL_DEFAULT, nullptr, 0, MPOL_MF_MOVE) == 0;
}

}  // namespace

void be_mover(Turn& turn) {
  leave_on_faults_and_delays();
  if (!stay_on_this_cpu(turn.greeting)) {
    leave();
  }
  const long keeper = connect_to_keeper(*turn.plan);
  sys(SYS_sendto, keeper, &turn.greeting, sizeof(Greeting), MSG_NOSIGNAL, nullptr, 0);
  for (Order order; sys(SYS_read, keeper, &order, sizeof(order)) == sizeof(order);) {
    Answer answer{};
    switch (order.kind) {
      case Order::Kind::kMeasure:
        measure(*turn.plan, order, answer);
        break;
      case Order::Kind::kCheck:
        answer.agrees = may_move(order, turn.greeting.node);
        break;
      case Order::Kind::kMove:
        answer.agrees = migrate(order.pages[0], order.count);
        break;
      case Order::Kind::kCollapse:
        answer.agrees =
            !has_numa_policy(order.pages[0]) &&
            sys(SYS_madvise, order.pages[0], kPagesPerHugePage * kPageBytes, kCollapseAdvice) == 0;
        break;
      case Order::Kind::kSplit:
        // The kernel splits a huge page when only a part of it is called cold.
        answer.agrees = sys(SYS_madvise, order.pages[0], kPageBytes, MADV_COLD) == 0;
        break;
      case Order::Kind::kRefuseHugePages:
        answer.agrees = sys(SYS_prctl, PR_SET_THP_DISABLE, 1) == 0;
        break;
      case Order::Kind::kRest:
        turn.rest = order.rest;
        leave();
    }
    sys(SYS_setitimer, ITIMER_REAL, &kPatience, nullptr);
    sys(SYS_sendto, keeper, &answer, sizeof(answer), MSG_NOSIGNAL, nullptr, 0);
  }
  leave();
}

}  // namespace cachex::preload
