#include "export/web_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "export/http_server.h"
#include "platform/linux/privileges.h"

namespace cachex {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WebSecurity, certificate, key, client_ca, client_names,
                                   tls_priorities, users, headers)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WebSettings, telemetry_path, security)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Site::Pages, metrics, status)

namespace {

using Json = nlohmann::json;

// In the child. The listeners follow it.
constexpr int kChannel = 3;
constexpr Duration kHungAfter = std::chrono::seconds(30);

// A message is its length, then CBOR.
std::string message(const Json& content) {
  std::string body;
  Json::to_cbor(content, body);
  const std::size_t length = body.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + body;
}

bool receive_all(void* into, std::size_t size) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t got = recv(kChannel, static_cast<char*>(into) + done, size - done, MSG_WAITALL);
    if (got <= 0 && (got == 0 || errno != EINTR)) {
      return false;
    }
    done += std::max<ssize_t>(got, 0);
  }
  return true;
}

std::optional<Json> receive() {
  std::size_t length = 0;
  if (!receive_all(&length, sizeof(length))) {
    return std::nullopt;
  }
  std::string body(length, '\0');
  return receive_all(body.data(), length) ? std::optional(Json::from_cbor(body)) : std::nullopt;
}

Json json_of(const Site& site) {
  return {{"fresh", site.fresh},
          {"expired", site.expired},
          {"expires", site.expires.time_since_epoch().count()}};
}

Site site_of(const Json& json) {
  return {json.at("fresh"), json.at("expired"),
          Instant(Duration(json.at("expires").get<Duration::rep>()))};
}

}  // namespace

Result<> run_web_process() {
  CACHEX_TRY(drop_privileges());
  // After the change of user, which clears it. A parent that is already gone shows as an end of
  // file.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_NAME, "cachex-web");
  const std::optional<Json> first = receive();
  if (!first) {
    return fail(Cause::kSystem, "only cachex agent can start this command");
  }
  HttpServer server(first->at("settings"), site_of(first->at("site")));
  for (int listener = 1; listener <= first->at("listeners"); ++listener) {
    CACHEX_TRY(server.serve(FileDescriptor(kChannel + listener)));
  }
  while (const std::optional<Json> next = receive()) {
    server.show(site_of(*next));
  }
  return {};
}

Result<std::unique_ptr<WebProcess>> WebProcess::start(std::span<const FileDescriptor> listeners,
                                                      const WebSettings& settings,
                                                      const Site& site) {
  std::array<int, 2> ends{-1, -1};
  int error = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? 0 : errno;
  FileDescriptor ours(ends[0]);
  const FileDescriptor theirs(ends[1]);

  // Through copies above the child's numbers, so that no dup2 overwrites the source of a later one.
  const int first_unused = kChannel + 1 + static_cast<int>(listeners.size());
  std::vector<FileDescriptor> copies;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int target = kChannel; target < first_unused && error == 0; ++target) {
    const FileDescriptor& source = target == kChannel ? theirs : listeners[target - kChannel - 1];
    copies.emplace_back(fcntl(source.get(), F_DUPFD_CLOEXEC, first_unused));
    error = copies.back() ? posix_spawn_file_actions_adddup2(&actions, copies.back().get(), target)
                          : errno;
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, first_unused);
  // The child keeps our blocked signals, so one sent to the whole group leaves the stopping to us.
  std::array<char*, 3> arguments = {const_cast<char*>("cachex"),
                                    const_cast<char*>(kWebProcessCommand), nullptr};
  pid_t pid = 0;
  if (error == 0) {
    error = posix_spawn(&pid, "/proc/self/exe", &actions, nullptr, arguments.data(), environ);
  }
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    return fail(Cause::kSystem,
                "cannot start the web process: " + errno_text(error) +
                    ". Check that /proc is mounted, and the limits on tasks and open files");
  }
  auto process = std::make_unique<WebProcess>(pid, std::move(ours));
  process->sending_ =
      message({{"settings", settings}, {"listeners", listeners.size()}, {"site", json_of(site)}});
  return process;
}

// Without CAP_KILL we may not signal a child that has changed its user. It ends with the channel.
WebProcess::~WebProcess() {
  channel_ = FileDescriptor();
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void WebProcess::show(const Site& site) { waiting_ = message(json_of(site)); }

pollfd WebProcess::interest() const {
  return {channel_.get(), static_cast<short>(sending_.empty() && waiting_.empty() ? 0 : POLLOUT),
          0};
}

bool WebProcess::pump() {
  while (!sending_.empty() || !waiting_.empty()) {
    if (sending_.empty()) {
      std::swap(sending_, waiting_);
    }
    const ssize_t sent =
        send(channel_.get(), sending_.data(), sending_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0) {
      const Instant now = std::chrono::steady_clock::now();
      blocked_since_ = blocked_since_.value_or(now);
      return errno == EAGAIN && now - *blocked_since_ < kHungAfter;
    }
    sending_.erase(0, sent);
    blocked_since_.reset();
  }
  pollfd hung_up = interest();
  return poll(&hung_up, 1, 0) <= 0;
}

}  // namespace cachex
