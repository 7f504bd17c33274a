// cachex_writers MEBIBYTES THREADS: keeps checking and rewriting every byte of that much memory.
// Stores write the first half of each page, and system calls the second; two threads take one each.
// It prints the memory's address. Then it answers each line of input with what it has seen since
// the last: wrong words, half pages written, and each wait of over 0.2 ms, in microseconds.
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <iostream>
#include <mutex>
#include <span>
#include <thread>
#include <utility>
#include <vector>

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Half = std::array<std::uint64_t, 256>;
using Halves = std::array<Half, 2>;

struct Findings {
  std::atomic<std::uint64_t> wrong = 0;
  std::atomic<std::uint64_t> written = 0;
  std::mutex lock;
  std::vector<Clock::duration> waits;
};

// Each word differs from all others, and from round to round. Round 0 is fresh memory.
void fill(Half& half, std::uint64_t number, std::uint64_t round) {
  for (std::uint64_t word = number * half.size(); std::uint64_t& value : half) {
    value = round * (2 * word++ + 1) * 0x9e37'79b9'7f4a'7c15;
  }
}

void rewrite(const std::stop_token& stop, std::span<Halves> pages,
             const std::vector<std::size_t>& sides, Findings& findings) {
  std::array<int, 2> ends{};
  findings.wrong += pipe(ends.data()) != 0;
  Clock::time_point last = Clock::now();
  Half model{};
  for (std::uint64_t round = 0; !stop.stop_requested(); ++round) {
    for (std::size_t page = 0; page < pages.size(); ++page) {
      for (const std::size_t side : sides) {
        Half& half = pages[page][side];
        fill(model, 2 * page + side, round);
        for (std::size_t i = 0; half != model && i < half.size(); ++i) {
          findings.wrong += half[i] != model[i];
        }
        fill(side == 0 ? half : model, 2 * page + side, round + 1);
        if (side == 1 && (write(ends[1], &model, sizeof(model)) != sizeof(model) ||
                          read(ends[0], &half, sizeof(half)) != sizeof(half))) {
          ++findings.wrong;
        }
      }
      const Clock::time_point now = Clock::now();
      if (const auto wait = now - std::exchange(last, now); wait > 200us) {
        const std::scoped_lock held(findings.lock);
        findings.waits.push_back(wait);
      }
    }
    findings.written += pages.size() * sides.size();
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const std::size_t bytes = std::stoul(arguments.at(0)) << 20U;
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const std::span pages(static_cast<Halves*>(memory), bytes / sizeof(Halves));
  using Sides = std::vector<std::vector<std::size_t>>;
  Findings findings;
  std::vector<std::jthread> threads;
  for (const auto& sides : arguments.at(1) == "1" ? Sides{{0, 1}} : Sides{{0}, {1}}) {
    threads.emplace_back(rewrite, pages, sides, std::ref(findings));
  }
  while (findings.written < 2 * pages.size()) {
    std::this_thread::sleep_for(10ms);
  }
  std::cout << reinterpret_cast<std::uintptr_t>(memory) << '\n' << std::flush;
  for (std::string line; std::getline(std::cin, line);) {
    std::vector<Clock::duration> waits;
    {
      const std::scoped_lock held(findings.lock);
      waits.swap(findings.waits);
    }
    std::cout << findings.wrong.exchange(0) << ' ' << findings.written.exchange(0);
    for (const Clock::duration wait : waits) {
      std::cout << ' ' << wait / 1us;
    }
    std::cout << '\n' << std::flush;
  }
}
