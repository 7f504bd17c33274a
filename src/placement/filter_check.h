// Filters that the host has moved can give wrong colors as well as none. A FilterCheck holds some
// pages, and notices when their colors no longer read as they first did.
#pragma once

#include "color/classifier.h"
#include "machine/linux/mapping.h"
#include "machine/linux/real_core.h"

namespace cachex {

class FilterCheck {
 public:
  // The filters must be known to work.
  explicit FilterCheck(const Classifier& classifier)
      : mapping_(Mapping::create(kPages, PROT_READ | PROT_WRITE)) {
    if (mapping_) {
      RealCore(nullptr, Instant::max()).populate(mapping_->pages());
      first_ = sort(classifier);
    }
  }

  void repeat(const Classifier& classifier) {
    const std::vector<ColorByte> now = mapping_ ? sort(classifier) : first_;
    std::size_t changed = 0;
    for (std::size_t i = 0; i < now.size(); ++i) {
      changed += first_[i] != kNoColor && now[i] != first_[i] ? 1 : 0;
    }
    failures_ = 4 * changed > kPages ? failures_ + 1 : 0;
  }
  // A busy sibling thread can spoil a check or two.
  [[nodiscard]] bool keeps_failing() const { return failures_ >= 4; }

 private:
  static constexpr std::size_t kPages = 32;

  [[nodiscard]] std::vector<ColorByte> sort(const Classifier& classifier) const {
    RealCore core(nullptr, Instant::max());
    Random random = Random::unpredictable();
    return classifier.sort(core, mapping_->pages(), classifier.settings().colors, random);
  }

  Result<Mapping> mapping_;
  std::vector<ColorByte> first_;
  int failures_ = 0;
};

}  // namespace cachex
