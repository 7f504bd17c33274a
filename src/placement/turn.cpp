#include "placement/turn.h"

#include "base/cpu_list.h"
#include "placement/messages.h"

namespace cachex {

std::optional<Turn> Turn::accept(const FileDescriptor& listener, std::uint64_t token) {
  FileDescriptor mover = accept_peer(listener);
  const auto greeting = receive_message<Greeting>(mover);
  if (!greeting || greeting->token != token || greeting->cpu < 0 || greeting->cpu >= kMaxCpus) {
    return std::nullopt;
  }
  return Turn(std::move(mover), *greeting);
}

std::optional<std::vector<ColorByte>> Turn::measure(Pages pages, std::size_t variety) {
  const auto answer = ask(Order::Kind::kMeasure, pages, variety);
  if (!answer) {
    return std::nullopt;
  }
  std::vector colors(answer->colors.begin(), answer->colors.begin() + std::ssize(pages));
  blindness_->note(colors);
  return colors;
}

std::optional<bool> Turn::move(Pages pages, std::span<const ColorByte> colors) {
  const std::optional<bool> may_move = agrees_to(Order::Kind::kCheck, pages);
  if (may_move != true) {
    return may_move;
  }
  stock_->hand_over(colors);
  return agrees_to(Order::Kind::kMove, pages);
}

std::optional<bool> Turn::collapse(std::uintptr_t stretch) {
  return agrees_to(Order::Kind::kCollapse, just(Page{stretch}));
}

std::optional<bool> Turn::split(std::uintptr_t stretch) {
  return agrees_to(Order::Kind::kSplit, just(Page{stretch}));
}

bool Turn::refuse_huge_pages() { return agrees_to(Order::Kind::kRefuseHugePages, {}) == true; }

void Turn::end(Duration rest) {
  Order order{};
  order.kind = Order::Kind::kRest;
  order.rest = rest;
  if (send_message(mover_, order)) {
    receive_message<Answer>(mover_);
  }
}

std::optional<Answer> Turn::ask(Order::Kind kind, Pages pages, std::size_t variety) {
  Order order{.kind = kind, .count = pages.size(), .pages = {}, .variety = variety, .rest = {}};
  std::ranges::copy(pages, order.pages.begin());
  return send_message(mover_, order) ? receive_message<Answer>(mover_) : std::nullopt;
}

std::optional<bool> Turn::agrees_to(Order::Kind kind, Pages pages) {
  const std::optional<Answer> answer = ask(kind, pages);
  return answer ? std::optional(answer->agrees) : std::nullopt;
}

}  // namespace cachex
