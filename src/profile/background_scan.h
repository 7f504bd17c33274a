// A BackgroundScan runs a command over and over on one vCPU, for as long as it lives.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/units.h"

namespace cachex {

class BackgroundScan {
 public:
  BackgroundScan(const std::vector<std::string>& words, CpuId cpu);
  BackgroundScan(const BackgroundScan&) = delete;
  BackgroundScan& operator=(const BackgroundScan&) = delete;
  // Kills the command and all that it has started.
  ~BackgroundScan();

  // For a command under `cachex run`. Returns once its pages are placed, once it has ended for the
  // first time, or after ten seconds.
  void await_placing() const;
  // Gives the status with which the command has failed, if it has.
  [[nodiscard]] std::optional<int> failure() const;

 private:
  int shell_;
};

}  // namespace cachex
