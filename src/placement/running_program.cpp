#include "placement/running_program.h"

#include <fmt/format.h>
#include <sys/shm.h>

#include <fstream>
#include <sstream>

#include "os/system_files.h"
#include "placement/messages.h"

namespace cachex {
namespace {

using Plan = std::shared_ptr<const PlacementPlan>;

std::string process_file(int process, std::string_view name) {
  return fmt::format("/proc/{}/{}", process, name);
}

// Programs such as Redis overwrite their environment, so the plan is found by its mapping. The
// kernel gives a System V segment's id as its inode.
Plan attach_plan_of(int process) {
  std::istringstream lines(read_system_file(process_file(process, "maps")));
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    std::string ignored;
    std::string access;
    std::string path;
    int segment = 0;
    if (!(fields >> ignored >> access >> ignored >> ignored >> segment >> path) ||
        access != "r--s" || path != "/SYSV00000000") {
      continue;
    }
    const void* start = shmat(segment, nullptr, SHM_RDONLY);
    if (reinterpret_cast<std::intptr_t>(start) != -1) {
      Plan plan(static_cast<const PlacementPlan*>(start), shmdt);
      if (plan->version == PlacementPlan::kVersion) {
        return plan;
      }
    }
  }
  return nullptr;
}

bool runs_cachex(int process) {
  return read_system_file(process_file(process, "comm")) == "cachex\n";
}

Result<> check_reach(int process) {
  if (!std::ifstream(process_file(process, "maps"))) {
    return errno == ENOENT ? fail(Reason::kInput, fmt::format("there is no process {}", process))
                           : fail(Reason::kSystem, fmt::format("process {} is not yours", process),
                                  "Run this as its user, or as root");
  }
  for (const std::string_view space : {"ns/ipc", "ns/net", "ns/pid"}) {
    std::error_code ignored;
    if (std::filesystem::read_symlink(process_file(process, space), ignored) !=
        std::filesystem::read_symlink(process_file(getpid(), space), ignored)) {
      return fail(Reason::kSystem, fmt::format("process {} is in a container", process),
                  "Run this inside it, with the id that the process has there");
    }
  }
  return {};
}

}  // namespace

std::vector<int> children_of(int process) {
  std::istringstream ids(
      read_system_file(process_file(process, fmt::format("task/{}/children", process))));
  return {std::istream_iterator<int>(ids), {}};
}

Result<RunningProgram> RunningProgram::find(int process) {
  CACHEX_TRY(check_reach(process));
  Plan plan = attach_plan_of(process);
  if (const std::vector<int> children = children_of(process);
      !plan && children.size() == 1 && runs_cachex(process)) {
    process = children[0];
    plan = attach_plan_of(process);
  }
  if (!plan || plan->sorter.colors > kMaxColors) {
    return fail(Reason::kSystem,
                fmt::format("process {} is not placed by this version of cachex run", process),
                "Only a program that was started with it can be recolored, and none that is "
                "static, setuid or has a cleared environment");
  }
  if (number_after(read_system_file(process_file(process, "status")), "Seccomp_filters")
          .value_or(0) != plan->seccomp_filters) {
    return fail(Reason::kSystem,
                fmt::format("process {} has a seccomp filter of its own, which could kill it for "
                            "moving a page",
                            process),
                "Turn its sandbox off");
  }
  return RunningProgram(process, std::move(plan));
}

PlacingProgress RunningProgram::progress() const {
  const PlacementPlan::Progress& shared = plan_->progress;
  // The keeper writes `is_done` after the counts, so it is read before them.
  const bool is_done = shared.is_done;
  return {plan_->goal, shared.turns, shared.resident, shared.placed, shared.refused, is_done};
}

bool RunningProgram::has_ended() const {
  return read_system_file(process_file(process_, "maps")).empty();
}

Result<std::uint64_t> RunningProgram::recolor(const RecolorRequest& request) const {
  // The keeper may be waiting for the agent's metrics, or learning the colors again.
  constexpr timeval kPatience{.tv_sec = 30, .tv_usec = 0};
  const FileDescriptor keeper(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(keeper.get(), SOL_SOCKET, option, &kPatience, sizeof(kPatience));
  }
  const sockaddr_un address = plan_->request_address;
  // Anyone can take the address once the keeper is gone.
  const auto peer =
      connect(keeper.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0
          ? credentials_of(keeper)
          : std::nullopt;
  if (!peer || peer->pid != plan_->keeper) {
    return fail(Reason::kSystem, fmt::format("the keeper of process {} has ended", process_),
                "It does so when memory runs short. Start the program again");
  }
  if (geteuid() != 0 && geteuid() != peer->uid) {
    return fail(Reason::kSystem, "another user has started this cachex run",
                "Run this as that user, or as root");
  }
  const auto answer =
      send_message(keeper, request) ? receive_message<RecolorAnswer>(keeper) : std::nullopt;
  if (!answer) {
    return fail(Reason::kSystem, fmt::format("the keeper, process {}, does not answer", peer->pid),
                "Check that it is not stopped");
  }
  if (answer->has_broken_filters) {
    return fail(Reason::kColors, "the keeper cannot tell the colors now, as after a live migration",
                "It keeps trying to learn them. Try again later");
  }
  if (answer->guests_colors != 0) {
    return fail(Reason::kInput,
                fmt::format("the guest was told that it has {} colors", answer->guests_colors),
                "Give it as many, or start it again");
  }
  return answer->goal;
}

}  // namespace cachex
