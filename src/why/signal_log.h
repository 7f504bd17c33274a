#pragma once

#include <future>
#include <mutex>

#include "machine/linux/linux_machine.h"
#include "reading/snapshot.h"
#include "why/observations.h"

namespace cachex {

// Runs the light sensors on a thread of its own, ten times a second, and keeps what they read.
class SignalLog {
 public:
  SignalLog();
  SignalLog(const SignalLog&) = delete;
  SignalLog& operator=(const SignalLog&) = delete;
  ~SignalLog() { machine_.stop(); }

  Result<> wait_for_reading();
  // Ends the measuring once the readings cover the present. Throws what ended it sooner.
  void finish();
  // The slowdown's causes and own work between those times, or kNoValue. Call finish() first.
  [[nodiscard]] BySuspect<double> mean_between(Instant from, Instant to) const;

 private:
  struct Entry {
    Instant time;
    BySuspect<double> values;
  };

  void measure();
  void note(const Snapshot& snapshot);

  LinuxMachine machine_;
  std::mutex mutex_;  // guards the next two
  std::vector<Entry> entries_;
  std::optional<Error> failure_;
  bool has_weights_ = true;
  std::future<void> done_;  // last, so that its destructor waits before the others run
};

}  // namespace cachex
