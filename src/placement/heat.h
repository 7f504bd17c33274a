// Heat tells which memory a process keeps using, from the addresses that were in its threads'
// registers at each tick. That needs no privilege, costs no fault, and leaves reclaim's ages alone.
#pragma once

#include <map>

#include "placement/address_space.h"
#include "placement/protocol.h"

namespace cachex {

class Heat {
 public:
  void add(const Sightings& sightings);

  // Returns what is worth balancing, in ascending order. Data that is spread over many times the L2
  // is not, since no part of it is seen often. A register may hold only the start of an array, so
  // each range goes on for `reach` bytes.
  [[nodiscard]] std::vector<AddressRange> hot_ranges(std::size_t reach) const;
  // Returns the start of each stretch that has been seen lately, the most often seen first.
  [[nodiscard]] std::vector<std::uintptr_t> stretches_in_use() const;

 private:
  struct Block {
    double sightings = 0;
    bool is_hot = false;
  };

  // Both counts fade, so that the last second or so of CPU time decides.
  std::map<std::uint32_t, Block> blocks_;
  double ticks_ = 0;
};

}  // namespace cachex
