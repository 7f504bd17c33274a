#include "placement/placer.h"

#include <numeric>

namespace cachex {
namespace {

// One stray frame on the free list spoils all that follow it in a run.
constexpr std::size_t kLongestRun = 32;
constexpr std::size_t kSamplePages = 8;
constexpr int kTriesPerPass = 4;
// A mapping that is so much larger than all that is resident takes too long to look through.
constexpr std::size_t kSparseFactor = 256;
constexpr std::size_t kSmallestSparsePages = 256 * kMiB / kPageBytes;

Page page_at(std::uintptr_t stretch, std::size_t index) {
  return Page{stretch + index * kPageBytes};
}

std::vector<std::size_t> members(const PageSet& set) {
  std::vector<std::size_t> indices;
  for (std::size_t i = 0; i < set.size(); ++i) {
    if (set[i]) {
      indices.push_back(i);
    }
  }
  return indices;
}

std::vector<Page> pages_at(std::uintptr_t stretch, std::span<const std::size_t> indices) {
  std::vector<Page> pages;
  for (const std::size_t index : indices) {
    pages.push_back(page_at(stretch, index));
  }
  return pages;
}

}  // namespace

void Placer::change_colors(std::vector<ColorByte> colors, bool keeps_huge_pages) {
  // The pages of one residue have one color, so this takes few steps even for a large process.
  const std::vector<ColorByte> before = std::exchange(colors_, std::move(colors));
  const std::size_t period = std::lcm(before.size(), colors_.size());
  std::map<std::size_t, PageSet> unchanged;  // by the residue of a stretch's first page
  placed_count_ = 0;
  for (auto& [stretch, placed] : placed_) {
    const std::size_t first = stretch / kPageBytes % period;
    const auto [entry, is_new] = unchanged.try_emplace(first);
    for (std::size_t i = 0; is_new && i < kStretchPages; ++i) {
      entry->second[i] = before[(first + i) % before.size()] == color_for(page_at(stretch, i));
    }
    placed &= entry->second;
    placed_count_ += placed.count();
  }
  keeps_huge_pages_ = keeps_huge_pages;
  visit_.reset();
  this_pass_ = last_pass_ = {};
  is_in_pass_ = has_placed_in_pass_ = last_pass_was_idle_ = has_passed_ = false;
}

Placer::Stop Placer::work(Mover& mover, const FrameSupply& supply,
                          const std::function<bool()>& has_time) {
  if (visit_) {
    visit_->own.reset();
  }
  while (has_time()) {
    if (const Step stop = step(mover, supply)) {
      return *stop;
    }
  }
  return Stop::kOutOfTime;
}

Placer::Step Placer::step(Mover& mover, const FrameSupply& supply) {
  if (!is_in_pass_) {
    begin_pass();
  }
  if (!visit_ && !begin_visit()) {
    end_pass();
    return Stop::kEndedPass;
  }
  const Step step = work_on(*visit_, mover, supply);
  // The mover may have met a page that cannot be read, and would meet it again.
  if (step == Stop::kLostMover) {
    visit_.reset();
  }
  return step;
}

Tally Placer::tally() {
  const std::uint64_t resident = resident_ = space_.resident_pages();
  total_.seen = std::max(total_.seen, resident);
  if (resident < total_.seen - total_.seen / 8) {
    return total_;
  }
  std::uint64_t rest = resident - std::min(resident, placed_count_);
  for (std::size_t cause = 0; cause < total_.uncolored.size(); ++cause) {
    total_.uncolored[cause] =
        std::min(rest, std::max(last_pass_.uncolored[cause], this_pass_.uncolored[cause]));
    rest -= total_.uncolored[cause];
  }
  const Shortage otherwise = focus_ ? Shortage::kCold : Shortage::kTime;
  total_.short_of(placed_count_ >= budget_ ? Shortage::kBudget : otherwise) += rest;
  return total_;
}

void Placer::begin_pass() {
  const std::size_t largest =
      std::max(kSmallestSparsePages, kSparseFactor * space_.resident_pages());
  ahead_ = focus_ ? overlap(space_.mappings(), *focus_) : space_.mappings();
  total_.sparse = 0;
  std::erase_if(ahead_, [&](const AddressRange& range) {
    total_.sparse += range.pages() > largest ? range.pages() : 0;
    return range.pages() > largest;
  });
  std::ranges::reverse(ahead_);
  visited_until_ = 0;
  is_in_pass_ = true;
}

void Placer::end_pass() {
  last_pass_ = std::exchange(this_pass_, {});
  last_pass_was_idle_ = !std::exchange(has_placed_in_pass_, false);
  is_in_pass_ = false;
  has_passed_ = true;
}

bool Placer::begin_visit() {
  const std::uintptr_t start =
      ahead_.empty() ? UINTPTR_MAX : ahead_.back().start / kStretchBytes * kStretchBytes;
  // What the pass has stepped over is no longer mapped.
  for (auto gone = placed_.lower_bound(visited_until_);
       gone != placed_.end() && gone->first < start; gone = placed_.erase(gone)) {
    placed_count_ -= gone->second.count();
  }
  if (ahead_.empty()) {
    return false;
  }
  visit_ = Visit{};
  visit_->start = start;
  visited_until_ = start + kStretchBytes;
  while (!ahead_.empty() && ahead_.back().start < visited_until_) {
    AddressRange& range = ahead_.back();
    for (; range.start < std::min(range.end, visited_until_); range.start += kPageBytes) {
      visit_->mapped.set((range.start - start) / kPageBytes);
    }
    if (range.start == range.end) {
      ahead_.pop_back();
    }
  }
  return true;
}

Placer::Step Placer::work_on(Visit& visit, Mover& mover, const FrameSupply& supply) {
  if (!visit.own) {
    const PageSet resident = space_.own_pages(visit.start);
    visit.own = resident & visit.mapped;
    if (resident.all() && !keeps_huge_pages_ && !visit.has_split &&
        space_.may_be_huge(visit.start)) {
      // A stretch that has placed pages was split before, and no new huge page is allowed.
      const std::optional<bool> has_split =
          placed_[visit.start].any() ? true : mover.split(visit.start);
      if (!has_split) {
        return Stop::kLostMover;
      }
      visit.has_split = *has_split;
    }
    if (resident.all() && !visit.has_split && space_.is_huge(visit.start)) {
      this_pass_.short_of(keeps_huge_pages_ ? Shortage::kHuge : Shortage::kKernel) +=
          visit.own->count();
      visit.own->reset();
    }
  }
  const PageSet& own = *visit.own;
  PageSet& placed = placed_[visit.start];
  placed_count_ -= (placed & ~own).count();
  placed &= own;
  visit.to_measure &= own;
  if (!std::exchange(visit.has_sampled, true) && placed.any()) {
    return sample(visit, placed, mover);
  }
  if (visit.to_measure.any()) {
    return measure_again(visit, placed, mover);
  }
  if (const PageSet wrong = own & ~placed & ~visit.given_up;
      wrong.any() && placed_count_ < budget_) {
    return move_run(visit, placed, wrong, mover, supply);
  }
  if (placed.none()) {
    placed_.erase(visit.start);
  }
  visit_.reset();
  return std::nullopt;
}

Placer::Step Placer::sample(Visit& visit, PageSet& placed, Mover& mover) {
  std::vector<std::size_t> indices = members(placed);
  random_.shuffle(indices);
  indices.resize(std::min(indices.size(), kSamplePages));
  const std::vector<Page> pages = pages_at(visit.start, indices);
  const auto found = mover.measure(pages, colors_.size());
  if (!found) {
    return Stop::kLostMover;
  }
  for (std::size_t i = 0; i < pages.size(); ++i) {
    if ((*found)[i] != kNoColor && (*found)[i] != color_for(pages[i])) {
      visit.to_measure = placed;
    }
  }
  return std::nullopt;
}

Placer::Step Placer::measure_again(Visit& visit, PageSet& placed, Mover& mover) {
  std::vector<std::size_t> indices = members(visit.to_measure);
  indices.resize(std::min(indices.size(), kLongestRun));
  const std::vector<Page> pages = pages_at(visit.start, indices);
  const auto found = mover.measure(pages, colors_.size());
  if (!found) {
    return Stop::kLostMover;
  }
  for (std::size_t i = 0; i < pages.size(); ++i) {
    visit.to_measure.reset(indices[i]);
    if ((*found)[i] != kNoColor && (*found)[i] != color_for(pages[i]) && placed[indices[i]]) {
      placed.reset(indices[i]);
      --placed_count_;
    }
  }
  return std::nullopt;
}

Placer::Step Placer::move_run(Visit& visit, PageSet& placed, const PageSet& wrong, Mover& mover,
                              const FrameSupply& supply) {
  const std::size_t first = members(wrong).front();
  // A page that fails again and again may be pinned, and must not keep its neighbors from theirs.
  const std::size_t longest =
      std::min(visit.tries[first] + 1 < kTriesPerPass ? kLongestRun : 1, budget_ - placed_count_);
  std::vector<Page> pages;
  std::vector<ColorByte> wanted;
  for (std::size_t i = first; i < kStretchPages && wrong[i] && pages.size() < longest; ++i) {
    const ColorByte color = color_for(page_at(visit.start, i));
    if (std::cmp_greater_equal(std::ranges::count(wanted, color), supply.count(color))) {
      break;
    }
    pages.push_back(page_at(visit.start, i));
    wanted.push_back(color);
  }
  if (pages.empty() && !supply.is_spent()) {
    return Stop::kNeedsFrames;
  }
  if (pages.empty()) {
    for (const std::size_t i : members(wrong)) {
      if (supply.count(color_for(page_at(visit.start, i))) == 0) {
        give_up(visit, i, Shortage::kColor);
      }
    }
    return std::nullopt;
  }
  const std::optional<bool> moved = mover.move(pages, wanted);
  if (moved && !*moved) {
    for (std::size_t i = 0; i < pages.size(); ++i) {
      give_up(visit, first + i, Shortage::kKernel);
    }
    return std::nullopt;
  }
  const auto found = moved ? mover.measure(pages, colors_.size()) : std::nullopt;
  if (!found) {
    return Stop::kLostMover;
  }
  for (std::size_t i = 0; i < pages.size(); ++i) {
    if ((*found)[i] == wanted[i]) {
      placed.set(first + i);
      ++placed_count_;
      ++total_.placed.at(wanted[i]);
      has_placed_in_pass_ = true;
    } else if (++visit.tries[first + i] == kTriesPerPass) {
      give_up(visit, first + i, Shortage::kKernel);
    }
  }
  return std::nullopt;
}

void Placer::give_up(Visit& visit, std::size_t index, Shortage cause) {
  visit.given_up.set(index);
  ++this_pass_.short_of(cause);
}

ColorByte Placer::color_for(Page page) const {
  return colors_[static_cast<std::uintptr_t>(page) / kPageBytes % colors_.size()];
}

}  // namespace cachex
