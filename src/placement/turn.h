// The keeper's end of a connection to a mover.
#pragma once

#include "placement/blindness.h"
#include "placement/frame_stock.h"
#include "placement/protocol.h"

namespace cachex {

class Turn final : public Mover {
 public:
  // Takes the next mover that waits at `listener`, if it knows the token.
  static std::optional<Turn> accept(const FileDescriptor& listener, std::uint64_t token);

  [[nodiscard]] const Greeting& greeting() const { return greeting_; }
  // Call before the first order.
  void work_with(FrameStock& stock, Blindness& blindness) {
    stock_ = &stock;
    blindness_ = &blindness;
  }

  std::optional<std::vector<ColorByte>> measure(Pages pages, std::size_t variety) override;
  std::optional<bool> move(Pages pages, std::span<const ColorByte> colors) override;
  std::optional<bool> collapse(std::uintptr_t stretch) override;
  std::optional<bool> split(std::uintptr_t stretch) override;
  // Returns whether the process now gets no new huge pages.
  bool refuse_huge_pages();
  // The process's next turn is due after that much of its CPU time. Returns once the mover is
  // gone, since it needs this CPU to end.
  void end(Duration rest);

 private:
  Turn(FileDescriptor mover, const Greeting& greeting)
      : mover_(std::move(mover)), greeting_(greeting) {}

  std::optional<Answer> ask(Order::Kind kind, Pages pages, std::size_t variety = 0);
  std::optional<bool> agrees_to(Order::Kind kind, Pages pages);

  FileDescriptor mover_;
  Greeting greeting_;
  FrameStock* stock_ = nullptr;
  Blindness* blindness_ = nullptr;
};

}  // namespace cachex
