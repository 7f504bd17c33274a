#include "terminal/top.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "os/file_descriptor.h"
#include "os/futex.h"
#include "terminal/screen.h"
#include "terminal/terminal.h"

namespace cachex::terminal {
namespace {

constexpr std::chrono::milliseconds kRedrawEvery{500};

// Threads that start later inherit the mask, so these signals arrive only at the descriptor.
FileDescriptor take_over_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH}) {
    sigaddset(&signals, signal);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return FileDescriptor(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
}

// Returns whether to go on.
bool obey_signals(const FileDescriptor& signals, Terminal& terminal) {
  for (signalfd_siginfo signal{}; read(signals.get(), &signal, sizeof(signal)) > 0;) {
    if (signal.ssi_signo == SIGTSTP) {
      terminal.release();
      raise(SIGSTOP);
    } else if (signal.ssi_signo != SIGWINCH) {
      return false;
    }
  }
  return true;
}

void obey_key(int key, View& view) {
  constexpr int kFar = 1'000'000;
  const int page = std::max(1, view.rows.value_or(0) / 4);
  const std::map<int, int> scrolls = {{Terminal::kUp, -1},        {'k', -1},
                                      {Terminal::kDown, 1},       {'j', 1},
                                      {Terminal::kPageUp, -page}, {Terminal::kPageDown, page},
                                      {Terminal::kHome, -kFar},   {Terminal::kEnd, kFar}};
  const std::map<int, SortBy> orders = {
      {'e', SortBy::kEvictions}, {'c', SortBy::kCpu}, {'w', SortBy::kWaiting}};
  if (scrolls.contains(key)) {
    view.scrolled = std::clamp(view.scrolled + scrolls.at(key), 0, kFar);
  } else if (orders.contains(key)) {
    view.order = orders.at(key);
    view.scrolled = 0;
  } else if (key == 'p') {
    view.processes = static_cast<Processes>((static_cast<int>(view.processes) + 1) % 3);
  } else if (key == 'v') {
    view.lists_cpus = !view.lists_cpus;
    view.scrolled = 0;
  }
}

// Returns whether to go on.
bool obey_keys(Terminal& terminal, View& view) {
  while (const std::optional<int> key = terminal.take_key()) {
    if (*key == 'q' || *key == 'Q') {
      return false;
    }
    obey_key(*key, view);
  }
  return true;
}

}  // namespace

Result<> run_top(const TopOptions& options) {
  if (isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0) {
    return fail(Reason::kInput, "the live screen needs a terminal", "Use --once for plain text");
  }
  const auto feed = open_feed(options.agent, options.files);
  CACHEX_TRY(feed);
  const FileDescriptor signals = take_over_signals();
  if (!signals) {
    return fail(Reason::kSystem, "cannot receive signals: " + errno_text(errno));
  }
  const auto opened = Terminal::open();
  CACHEX_TRY(opened);
  Terminal& terminal = **opened;
  View view;
  view.colored = terminal.has_colored_blocks();
  view.source = (*feed)->source();
  std::array<pollfd, 2> watched = {{{STDIN_FILENO, POLLIN, 0}, {signals.get(), POLLIN, 0}}};
  do {
    std::tie(view.columns, view.rows) = terminal.follow_size();
    const Screen screen = lay_out((*feed)->current(), view);
    view.scrolled = screen.scrolled;
    terminal.draw(screen.lines);
    poll(watched.data(), watched.size(), kRedrawEvery.count());
  } while ((watched[0].revents & ~POLLIN) == 0 && obey_signals(signals, terminal) &&
           obey_keys(terminal, view));
  return {};
}

Result<TopText> top_once(const TopOptions& options, Duration duration) {
  const auto feed = open_feed(options.agent, options.files);
  CACHEX_TRY(feed);
  const Instant end = steady_now() + duration;
  Overview overview = (*feed)->current();
  while ((*feed)->measures() && steady_now() < end) {
    std::this_thread::sleep_until(std::min(end, steady_now() + kRedrawEvery));
    overview = (*feed)->current();
  }
  View view;
  view.source = (*feed)->source();
  // A CPU without weights has readings, and no slowdown.
  TopText result{"", overview.slowdown || std::ranges::any_of(overview.cpus, [](const auto& cpu) {
                       return cpu.retention.has_value();
                     })};
  for (const Line& line : lay_out(overview, view).lines) {
    result.text += line.text() + "\n";
  }
  return result;
}

}  // namespace cachex::terminal
