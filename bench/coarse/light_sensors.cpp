// cachex_light_sensors SECONDS: runs the sensors that need no eviction sets, on one LLC. It prints
// the counter's rate and step, and then the mean retention, eviction rate, memory latency and
// clock.
#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "agent/coordinator.h"
#include "machine/linux/linux_machine.h"
#include "sensors/core/core.h"
#include "sensors/memory/memory.h"
#include "sensors/retention/retention.h"

namespace cachex {
namespace {

using namespace std::chrono_literals;

template <typename Kind>
std::unique_ptr<Sensor> make_light(Workbench& bench, Random random) {
  return std::make_unique<Kind>(bench, random);
}

void print_readings(Duration length) {
  LinuxMachine machine;
  ProbeSettings settings;
  settings.interval = 10ms;
  settings.smoothing.half_life = 1h;
  const Instant end = machine.now() + length;
  Snapshot last;
  const auto keep = [&](const Snapshot& snapshot) {
    last = snapshot;
    return snapshot.taken < end;
  };
  Coordinator(
      machine, Manner::kBrisk, Random::unpredictable(),
      {.settings = [&] { return settings; },
       .snapshot = keep,
       .sensors = {make_light<CoreSensor>, make_light<MemorySensor>, make_light<RetentionSensor>}})
      .run();
  const LlcReading& llc = last.llcs.at(0);
  if (!llc.retention || !llc.rates.all_causes || !llc.memory_latency || last.cores.empty()) {
    throw std::runtime_error("a sensor gave no reading");
  }
  fmt::print("{} {} {} {} {} {}\n", machine.ticks_per_second(), seconds(machine.timer_step()),
             seconds(llc.retention->age), llc.rates.all_causes->per_second,
             seconds(*llc.memory_latency), last.cores.begin()->second.hertz);
}

}  // namespace
}  // namespace cachex

int main(int argc, char** argv) try {
  spdlog::set_level(spdlog::level::off);
  cachex::print_readings(
      cachex::scaled(std::chrono::seconds(1), argc > 1 ? std::stod(argv[1]) : 1));
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
