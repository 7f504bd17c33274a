#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/random.h"
#include "simulator/cpu_models.h"

namespace cachex::sim {

using Tag = std::uint32_t;
inline constexpr Tag kEmpty = 0;
inline constexpr Tag kForeign = 1;  // a line that is not ours

// The tags and ages of one set-associative cache.
class CacheSets {
 public:
  CacheSets(std::size_t sets, std::size_t ways, Policy policy)
      : ways_(ways),
        policy_(policy),
        tags_(sets * ways, kEmpty),
        ages_(policy == Policy::kQuadAge ? sets * ways : 0) {}

  // Under the LRU policies, from the newest to the oldest.
  std::span<Tag> set(std::size_t index) { return {tags_.data() + index * ways_, ways_}; }

  // A hit makes the line the newest.
  bool hit(std::size_t index, Tag tag) {
    const std::size_t way = find(index, tag);
    if (way < ways_) {
      renew(index, way, tag, 0);
    }
    return way < ways_;
  }

  bool remove(std::size_t index, Tag tag) {
    const std::size_t way = find(index, tag);
    if (way < ways_) {
      set(index)[way] = kEmpty;
    }
    return way < ways_;
  }

  bool holds(std::size_t index, Tag tag) { return find(index, tag) < ways_; }

  // Returns the tag that made room.
  Tag insert(std::size_t index, Tag tag, Random& random) {
    std::size_t way = find(index, kEmpty);
    if (way == ways_) {
      way = victim(index, random);
    }
    const Tag evicted = set(index)[way];
    renew(index, way, tag, 1);
    return evicted;
  }

  // Puts a foreign line in that way, as the newest. Returns the tag that was there.
  Tag displace(std::size_t index, std::size_t way) {
    const Tag evicted = set(index)[way];
    renew(index, way, kForeign, 1);
    return evicted;
  }

 private:
  std::size_t find(std::size_t index, Tag tag) {
    const Tag* first = tags_.data() + index * ways_;
    return std::find(first, first + ways_, tag) - first;
  }

  void renew(std::size_t index, std::size_t way, Tag tag, std::uint8_t age) {
    Tag* first = tags_.data() + index * ways_;
    if (policy_ == Policy::kQuadAge) {
      first[way] = tag;
      ages_[index * ways_ + way] = age;
    } else {
      std::copy_backward(first, first + way, first + way + 1);
      *first = tag;
    }
  }

  std::size_t victim(std::size_t index, Random& random) {
    if (policy_ == Policy::kRandom) {
      return random.below(ways_);
    }
    if (policy_ != Policy::kQuadAge) {
      return ways_ - (policy_ == Policy::kSloppyLru && random.below(8) == 0 ? 2 : 1);
    }
    const std::span ages(ages_.data() + index * ways_, ways_);
    const auto oldest = std::ranges::max_element(ages);
    const int step = 3 - *oldest;
    for (std::uint8_t& age : ages) {
      age += step;
    }
    return oldest - ages.begin();
  }

  std::size_t ways_;
  Policy policy_;
  std::vector<Tag> tags_;
  std::vector<std::uint8_t> ages_;
};

}  // namespace cachex::sim
