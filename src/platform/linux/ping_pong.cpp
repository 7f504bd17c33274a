#include "platform/linux/ping_pong.h"

#include <algorithm>
#include <array>

#include "platform/linux/instructions.h"

namespace cachex {
namespace {

// Each line lives in another slice of the LLC, at another distance.
constexpr std::size_t kBalls = 9;
// Enough to rise above a coarse timer.
constexpr std::uint32_t kRoundTrips = 12;

struct alignas(2 * kLineBytes) Ball {
  std::atomic<std::uint32_t> hits = 0;
};

struct Player {
  Duration played{};
  bool preempted = false;
  bool finished = false;
};

// Plays the even or the odd hits. The clock is rarely read, since that takes as long as a transfer.
bool hit(Ball& ball, std::uint32_t turn, Instant deadline) {
  for (unsigned spins = 1;; ++spins) {
    if (std::uint32_t expected = turn; ball.hits.compare_exchange_strong(expected, turn + 1)) {
      return true;
    }
    if (spins % 256 == 0 && steady_now() >= deadline) {
      return false;
    }
  }
}

// Returns the ticks of kRoundTrips, which start once the partner has answered.
std::optional<std::uint64_t> rally(Ball& ball, std::uint32_t side, Instant deadline) {
  std::uint64_t start = 0;
  for (std::uint32_t trip = 0; trip < kRoundTrips + 2; ++trip) {
    if (!hit(ball, 2 * trip + side, deadline)) {
      return std::nullopt;
    }
    if (trip == 1) {
      start = instructions::fenced_ticks();
    }
  }
  return instructions::fenced_ticks() - start;
}

}  // namespace

Transfer ping_pong(Workers& workers, CpuId first, CpuId second, Duration patience) {
  std::array<Ball, kBalls> balls;
  std::array<std::uint64_t, kBalls> ticks{};
  std::array<Player, 2> players;
  const Instant deadline = steady_now() + patience;
  const auto play = [&](std::size_t side) {
    const long preempted = preemptions();
    const Instant start = steady_now();
    std::size_t ball = 0;
    for (; ball < kBalls; ++ball) {
      const auto took = rally(balls.at(ball), static_cast<std::uint32_t>(side), deadline);
      if (!took) {
        break;
      }
      if (side == 0) {
        ticks.at(ball) = *took;
      }
    }
    players.at(side) = {steady_now() - start, preemptions() != preempted, ball == kBalls};
  };
  if (!workers.run(std::array{first, second}, Priority::kPrompt, deadline, play).value_or(false)) {
    return {};
  }
  if (std::ranges::all_of(players, &Player::finished)) {
    std::ranges::sort(ticks);
    return {Transfer::Outcome::kMeasured, ratio<std::uint64_t>(ticks[kBalls / 2], 2 * kRoundTrips)};
  }
  const bool both_ran = std::ranges::all_of(players, [&](const Player& player) {
    return !player.preempted && player.played > patience / 2;
  });
  return {both_ran ? Transfer::Outcome::kNeverTogether : Transfer::Outcome::kNotScheduled};
}

}  // namespace cachex
