// Gives one process's pages their colors, a few at a time, while it runs.
//
// It makes pass after pass over the process's resident pages. It has the mover migrate those that
// are not known to be right onto frames from the stock, and believes only what it then measures.
// It also measures a sample of the pages that it placed earlier, since a fork, compaction or the
// program's allocator may have given them other frames.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "placement/address_space.h"
#include "placement/tally.h"

namespace cachex {

// A Mover measures and moves pages for the keeper, during one turn. Each call fails once the
// mover's process is gone.
class Mover {
 public:
  virtual ~Mover() = default;

  // `variety` is the number of colors to expect among the pages.
  virtual std::optional<std::vector<ColorByte>> measure(Pages pages, std::size_t variety) = 0;
  // Tries to give adjacent pages new frames of these colors. False if they must not be moved.
  virtual std::optional<bool> move(Pages pages, std::span<const ColorByte> colors) = 0;
  // These make one huge page of a stretch, and undo that. They give false if the kernel will not.
  virtual std::optional<bool> collapse(std::uintptr_t stretch) = 0;
  virtual std::optional<bool> split(std::uintptr_t stretch) = 0;
};

// Frames of known colors.
class FrameSupply {
 public:
  virtual ~FrameSupply() = default;

  [[nodiscard]] virtual std::size_t count(ColorByte color) const = 0;
  // Whether waiting will bring no more.
  [[nodiscard]] virtual bool is_spent() const = 0;
};

class Placer {
 public:
  enum class Stop {
    kOutOfTime,
    kNeedsFrames,
    kEndedPass,
    kLostMover,
  };

  // Consecutive pages get the given colors in rotation. At most `budget` pages are in place at any
  // time.
  Placer(AddressSpace& space, std::vector<ColorByte> colors, std::size_t budget, Random random)
      : space_(space), colors_(std::move(colors)), budget_(budget), random_(random) {}

  // Starts a new pass. Pages whose color is the same as before stay where they are. A huge page has
  // every color, so unless those are kept, they are split.
  void change_colors(std::vector<ColorByte> colors, bool keeps_huge_pages);
  // From the next pass on, only these ascending ranges are placed, and all else counts as cold.
  void focus_on(std::optional<std::vector<AddressRange>> ranges) { focus_ = std::move(ranges); }

  // Goes on from where it last stopped. It asks `has_time` before each step of well under 1 ms.
  Stop work(Mover& mover, const FrameSupply& supply, const std::function<bool()>& has_time);

  // Whether the last whole pass changed nothing, and this one has not either.
  [[nodiscard]] bool is_settled() const { return last_pass_was_idle_ && !has_placed_in_pass_; }
  // Whether a whole pass has been made for the present colors.
  [[nodiscard]] bool has_passed() const { return has_passed_; }
  [[nodiscard]] std::size_t placed_pages() const { return placed_count_; }
  // This is as of the last tally.
  [[nodiscard]] std::size_t resident_pages() const { return resident_; }
  // Fills in every field but `held` and `promoted`. The uncolored pages are those of the last call
  // at which the process was near its largest, since a program may free its memory before it ends.
  Tally tally();

 private:
  // Empty if the work can go on.
  using Step = std::optional<Stop>;

  // The stretch that the pass has come to.
  struct Visit {
    std::uintptr_t start = 0;
    PageSet mapped;
    std::optional<PageSet> own;  // as of this turn
    PageSet to_measure;          // were placed, but a sample of them is wrong
    PageSet given_up;
    std::array<std::uint8_t, kStretchPages> tries{};
    bool has_sampled = false;
    bool has_split = false;
  };

  Step step(Mover& mover, const FrameSupply& supply);
  void begin_pass();
  void end_pass();
  bool begin_visit();
  Step work_on(Visit& visit, Mover& mover, const FrameSupply& supply);
  Step sample(Visit& visit, PageSet& placed, Mover& mover);
  Step measure_again(Visit& visit, PageSet& placed, Mover& mover);
  Step move_run(Visit& visit, PageSet& placed, const PageSet& wrong, Mover& mover,
                const FrameSupply& supply);
  void give_up(Visit& visit, std::size_t index, Shortage cause);
  [[nodiscard]] ColorByte color_for(Page page) const;

  AddressSpace& space_;
  std::vector<ColorByte> colors_;
  std::size_t budget_;
  Random random_;
  bool keeps_huge_pages_ = true;
  std::optional<std::vector<AddressRange>> focus_;

  std::map<std::uintptr_t, PageSet> placed_;  // by stretch
  std::size_t placed_count_ = 0;
  std::size_t resident_ = 0;

  bool is_in_pass_ = false;
  std::vector<AddressRange> ahead_;  // what this pass has yet to visit, descending
  std::uintptr_t visited_until_ = 0;
  std::optional<Visit> visit_;
  bool has_placed_in_pass_ = false;
  bool last_pass_was_idle_ = false;
  bool has_passed_ = false;

  Tally total_;
  Tally last_pass_;  // Only the shortages are used, here and below.
  Tally this_pass_;
};

}  // namespace cachex
