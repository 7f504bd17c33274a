// The keeper's stock of frames of known colors, from which a program's pages get theirs.
//
// A CPU's list of free pages is last in, first out. So frames that the keeper frees there are the
// ones that the kernel takes for the next migration. Frames of other colors are held for as long as
// the search goes on, since they would come straight back. The kernel may take all of the stock
// whenever it needs memory, and counts it as available.
#pragma once

#include <deque>

#include "color/classifier.h"
#include "machine/linux/mapping.h"
#include "placement/placer.h"

namespace cachex {

class FrameStock final : public FrameSupply {
 public:
  explicit FrameStock(const Classifier& classifier);

  [[nodiscard]] std::size_t count(ColorByte color) const override { return frames_[color].size(); }
  [[nodiscard]] bool is_spent() const override { return has_failed_ || held_ >= most_pages_; }
  // Counts the frames of that one of the colors which has the fewest.
  [[nodiscard]] std::size_t least_count(std::span<const ColorByte> colors) const;

  // Makes the stock count as spent at that size. It frees no page that is already held.
  void limit_to(std::size_t pages) { most_pages_ = pages; }
  // Looks at some more of the kernel's free pages, for about half a millisecond. Returns their
  // colors.
  std::vector<ColorByte> dig();
  // Frees frames so that this CPU's next allocations get these colors, in this order.
  void hand_over(std::span<const ColorByte> colors);
  void release();

 private:
  struct Chunk {
    Mapping mapping;
    std::size_t frames;
  };

  const Classifier& classifier_;
  Random random_ = Random::unpredictable();
  std::map<Page, Chunk> chunks_;          // by their first page
  std::vector<std::deque<Page>> frames_;  // by color, the oldest first
  std::size_t held_ = 0;
  std::size_t most_pages_ = 0;
  bool has_failed_ = false;
};

}  // namespace cachex
