#pragma once

#include <future>
#include <mutex>

#include "config/settings.h"
#include "platform/linux/linux_machine.h"

namespace cachex {

// Runs the Coordinator on a thread of its own. Settings go in and snapshots come out, and neither
// side ever waits for the other's work.
class ProbeThread {
 public:
  ProbeThread(const SystemFiles& files, ProbeSettings settings);
  ~ProbeThread() { machine_.stop(); }

  void configure(const ProbeSettings& settings);
  // Readable when there is a snapshot to take.
  [[nodiscard]] int descriptor() const { return ready_.get(); }
  // The newest since the last call. Throws what ended the thread, if anything did.
  std::optional<Snapshot> take_snapshot();
  // False if the thread is still running after `patience`.
  bool stop(Duration patience);

 private:
  void measure();

  LinuxMachine machine_;
  FileDescriptor ready_;
  std::mutex mutex_;  // guards the next two
  ProbeSettings settings_;
  std::optional<Snapshot> snapshot_;
  std::future<void> done_;  // last, so that its destructor waits before the others run
};

}  // namespace cachex
