// A Promoter has the kernel make huge pages of the stretches that one process is using.
#pragma once

#include "placement/placer.h"

namespace cachex {

class Promoter {
 public:
  explicit Promoter(AddressSpace& space) : space_(space) {}

  // Tries those of the stretches that it has not tried lately. Returns how many huge pages it made,
  // or nothing if the mover is gone.
  std::optional<std::size_t> work(Mover& mover, std::span<const std::uintptr_t> stretches,
                                  const std::function<bool()>& has_time) {
    ++turn_;
    std::erase_if(next_try_, [&](const auto& entry) { return entry.second <= turn_; });
    std::size_t made = 0;
    for (const std::uintptr_t stretch : stretches) {
      if (next_try_.contains(stretch)) {
        continue;
      }
      if (!has_time()) {
        break;
      }
      const bool is_full = space_.own_pages(stretch).count() >= kFewestResidentPages;
      next_try_[stretch] = turn_ + (is_full ? kTurnsAfterTry : kTurnsToFill);
      if (is_full && !space_.is_huge(stretch)) {
        const std::optional<bool> collapsed = mover.collapse(stretch);
        if (!collapsed) {
          return std::nullopt;
        }
        if (*collapsed) {
          space_.note_huge(stretch);
          ++made;
        }
      }
    }
    return made;
  }

 private:
  // A huge page makes all of its stretch resident, and that must cost the program little memory.
  static constexpr std::size_t kFewestResidentPages = kStretchPages * 3 / 4;
  static constexpr std::uint64_t kTurnsToFill = 4;
  static constexpr std::uint64_t kTurnsAfterTry = 32;

  AddressSpace& space_;
  std::uint64_t turn_ = 0;
  std::map<std::uintptr_t, std::uint64_t> next_try_;
};

}  // namespace cachex
