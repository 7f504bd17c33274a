#include "placement/frame_stock.h"

#include "machine/linux/real_core.h"

namespace cachex {
namespace {

constexpr std::size_t kChunkPages = 128;

void advise(Page first, std::size_t pages, int advice) {
  madvise(reinterpret_cast<void*>(first), pages * kPageBytes, advice);
}

}  // namespace

FrameStock::FrameStock(const Classifier& classifier)
    : classifier_(classifier), frames_(classifier.settings().colors) {}

std::size_t FrameStock::least_count(std::span<const ColorByte> colors) const {
  return count(std::ranges::min(colors, {}, [&](ColorByte color) { return count(color); }));
}

std::vector<ColorByte> FrameStock::dig() {
  Result<Mapping> mapping = Mapping::create(kChunkPages, PROT_READ | PROT_WRITE);
  const std::vector<Page> pages = mapping ? mapping->pages() : std::vector<Page>();
  if (!mapping || madvise(reinterpret_cast<void*>(pages[0]), kChunkPages * kPageBytes,
                          MADV_POPULATE_WRITE) != 0) {
    has_failed_ = true;
    return {};
  }
  RealCore core(nullptr, Instant::max());
  core.populate(pages);
  std::vector<ColorByte> colors = classifier_.sort(core, pages, frames_.size(), random_);
  for (std::size_t i = 0; i < pages.size(); ++i) {
    if (colors[i] != kNoColor) {
      frames_[colors[i]].push_back(pages[i]);
    }
  }
  advise(pages[0], kChunkPages, MADV_FREE);
  // The kernel cannot reclaim the last few pages while they wait in its per-CPU batch. A second
  // call drains that batch.
  advise(pages[0], 1, MADV_FREE);
  chunks_.emplace(pages[0], Chunk{std::move(*mapping), kChunkPages});
  held_ += kChunkPages;
  return colors;
}

void FrameStock::hand_over(std::span<const ColorByte> colors) {
  for (auto color = colors.rbegin(); color != colors.rend(); ++color) {
    const Page page = frames_[*color].front();
    frames_[*color].pop_front();
    --held_;
    advise(page, 1, MADV_DONTNEED);
    if (const auto chunk = std::prev(chunks_.upper_bound(page)); --chunk->second.frames == 0) {
      chunks_.erase(chunk);
    }
  }
}

void FrameStock::release() {
  chunks_.clear();
  std::ranges::for_each(frames_, [](auto& frames) { frames.clear(); });
  held_ = 0;
  has_failed_ = false;
}

}  // namespace cachex
