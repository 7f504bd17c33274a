// Attaches the BPF program of the workloads sensor for a second, and prints the CPU time that it
// has counted, in milliseconds. The sensor itself would not get so far under emulation.
#include <fmt/format.h>

#include <thread>

#include "bpf_output/kernel_run_recorder.h"

int main() try {
  using namespace cachex;
  const auto recorder = attach_run_recorder(SystemFiles{});
  if (!recorder) {
    throw std::runtime_error(recorder.error().message());
  }
  std::this_thread::sleep_for(std::chrono::seconds(1));
  double counted = 0;
  for (const RunRecorder::Usage& usage : (*recorder)->take_usage()) {
    counted += seconds(usage.ran);
  }
  fmt::print("counted_ms {:.0f}\n", 1000 * counted);
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
