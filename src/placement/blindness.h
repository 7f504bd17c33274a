// Blindness notices that the color filters have stopped working, as when the host has moved them.
#pragma once

#include "color/page_sorter.h"

namespace cachex {

class Blindness {
 public:
  // Takes the result of one sort.
  void note(std::span<const ColorByte> colors) {
    const bool is_blind = 2 * std::ranges::count(colors, kNoColor) > std::ssize(colors);
    // Broken filters sort a small batch now and then by chance, so one success does not clear it.
    score_ = std::clamp(score_ + (is_blind ? 1 : -2), 0, 2 * kLasting);
  }
  [[nodiscard]] bool is_lasting() const { return score_ >= kLasting; }

 private:
  static constexpr int kLasting = 24;

  int score_ = 0;
};

}  // namespace cachex
