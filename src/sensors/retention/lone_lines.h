// A lone line is one line of a page, which shares its LLC set with none of our others. Nothing
// needs to be known of its color or its set: loading enough other pages at the same offset, the
// pushers, moves it from the L2 to the LLC, and from then on only others' work evicts it.
//
// Where only chains can be timed, two references follow each timing at once: the core's pace, and
// the same lines after a flush.
#pragma once

#include "contention/retention_curve.h"
#include "machine/calibration.h"
#include "reading/sample.h"

namespace cachex {

class LoneLines {
 public:
  // One group of lines is timed fresh, and one at each age.
  static constexpr std::size_t kLinesPerAge = 24;
  static constexpr std::size_t kPages = (kAges + 1) * kLinesPerAge;

  // Draws a page offset, and shuffles `pages`, of which there must be kPages.
  LoneLines(const Calibration& calibration, std::span<Page> pages, Pages pushers, Random& random);

  // Uses the lines twice, as a program uses its data, and sleeps from one age to the next. Gives
  // nothing if too few lines arrived in the LLC.
  [[nodiscard]] std::optional<Survival> survival(Core& core) const;

  // The shares of lines that are cached right after their second use, and after one sleep.
  struct Kept {
    double fresh = 0;
    double aged = 0;
  };
  [[nodiscard]] Kept kept_after(Core& core, Duration wait) const;

  // Returns the accesses of a window on lines that were used once, and then what it counted.
  [[nodiscard]] WindowPlan plan() const;
  [[nodiscard]] Sample count(const WindowResult& result) const;

  // These four have known answers. Each gives a share of the lines.
  [[nodiscard]] double leaving_l2(Core& core, Random& random) const;
  [[nodiscard]] double kept_when_fresh(Core& core) const;
  [[nodiscard]] double kept_when_flushed(Core& core) const;
  [[nodiscard]] double kept_when_half_flushed(Core& core) const;

 private:
  [[nodiscard]] std::vector<Access> priming(int uses) const;
  [[nodiscard]] Pages group(std::size_t index) const {
    return pages_.subspan(index * kLinesPerAge, kLinesPerAge);
  }
  // Gives nothing if the references do not differ.
  [[nodiscard]] std::optional<double> cached_share(Core& core, Pages pages) const;
  [[nodiscard]] std::vector<Reference> references(Pages pages) const;
  // Returns the lines that are cached in each part of a round.
  [[nodiscard]] std::vector<double> kept_in_parts(const Round& round) const;
  [[nodiscard]] double chains_leaving_l2(Core& core) const;

  const Calibration& calibration_;
  Pages pages_;
  Pages pushers_;
  std::size_t base_;
  Slots slot_;  // one of the comb at that base
};

}  // namespace cachex
