#include "agent/agent.h"

#include <spdlog/spdlog.h>

#include <csignal>
#include <future>

#include "agent/coordinator.h"
#include "export/http_server.h"
#include "export/metrics.h"
#include "export/version.h"
#include "platform/linux/linux_machine.h"

namespace cachex {
namespace {

constexpr Duration kStopWithin = std::chrono::milliseconds(700);

Site render(const Snapshot& snapshot) {
  const auto text = [](const Snapshot& shown) {
    MetricSet metrics;
    add_snapshot(metrics, shown, {.taken = std::chrono::system_clock::now()});
    return metrics.text();
  };
  return {text(snapshot), text(snapshot.expired()), snapshot.expires};
}

}  // namespace

Result<> run_agent(const AgentOptions& options) {
  // Before any thread starts, so that each inherits the mask.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  auto listener = listen_on(options.listen_address);
  if (!listener) {
    return fail(Cause::kSystem, listener.error());
  }
  spdlog::info("cachex {} listens on {}", kVersion, local_address(*listener));
  const auto server = HttpServer::start(std::move(*listener), render({}));
  CACHEX_TRY(server);

  LinuxMachine machine(options.files);
  Coordinator coordinator(machine, {}, Coordinator::Manner::kUnobtrusive, Random::unpredictable(),
                          {.snapshot =
                               [&](const Snapshot& snapshot) {
                                 (*server)->show(render(snapshot));
                                 return true;
                               },
                           .progress = [](const std::string& step) { spdlog::debug("{}", step); }});
  const auto measuring = std::async(std::launch::async, [&] { coordinator.run(); });
  int signal = 0;
  sigwait(&signals, &signal);
  spdlog::info("Stopping");
  machine.stop();
  // A worker that is starved of CPU time cannot be waited for. The kernel frees all that we hold.
  if (measuring.wait_for(kStopWithin) == std::future_status::timeout) {
    std::_Exit(EXIT_SUCCESS);
  }
  return {};
}

}  // namespace cachex
