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

namespace {

// In the child. The listeners follow it.
constexpr int kChannel = 3;
constexpr Duration kHungAfter = std::chrono::seconds(30);

// The channel carries strings, each after its length: the settings as CBOR, then site after site.
void append(std::string& stream, std::string_view text) {
  const std::size_t length = text.size();
  stream.append(reinterpret_cast<const char*>(&length), sizeof(length)).append(text);
}

auto pages_of(auto& site) {
  return std::array{&site.fresh.metrics, &site.fresh.status, &site.expired.metrics,
                    &site.expired.status};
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

bool receive(std::string& text) {
  std::size_t length = 0;
  if (!receive_all(&length, sizeof(length))) {
    return false;
  }
  text.resize(length);
  return receive_all(text.data(), length);
}

std::optional<Site> receive_site() {
  Site site;
  std::string expires;
  if (!std::ranges::all_of(pages_of(site), [](std::string* page) { return receive(*page); }) ||
      !receive(expires)) {
    return std::nullopt;
  }
  site.expires = Instant(Duration(std::stoll(expires)));
  return site;
}

}  // namespace

Result<> run_web_process() {
  CACHEX_TRY(drop_privileges());
  // After the change of user, which clears it. A parent that is already gone shows as an end of
  // file.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_NAME, "cachex-web");
  std::string packed;
  std::optional<Site> site = receive(packed) ? receive_site() : std::nullopt;
  if (!site) {
    return fail(Cause::kSystem, "only cachex agent can start this command");
  }
  const auto setup = nlohmann::json::from_cbor(packed);
  HttpServer server(setup.at("settings"), std::move(*site));
  for (int listener = 1; listener <= setup.at("listeners"); ++listener) {
    CACHEX_TRY(server.serve(FileDescriptor(kChannel + listener)));
  }
  while ((site = receive_site())) {
    server.show(std::move(*site));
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
  std::string packed;
  nlohmann::json::to_cbor({{"settings", settings}, {"listeners", listeners.size()}}, packed);
  append(process->sending_, packed);
  process->show(site);
  return process;
}

// Without CAP_KILL we may not signal a child that has changed its user. It ends with the channel.
WebProcess::~WebProcess() {
  channel_ = FileDescriptor();
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void WebProcess::show(const Site& site) {
  waiting_.clear();
  for (const std::string* page : pages_of(site)) {
    append(waiting_, *page);
  }
  append(waiting_, std::to_string(site.expires.time_since_epoch().count()));
}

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
