#include "placement/messages.h"

#include <fmt/format.h>

#include "base/random.h"

namespace cachex {

Result<FileDescriptor> listen_at_new_address(sockaddr_un& address) {
  address = {.sun_family = AF_UNIX, .sun_path = {}};
  fmt::format_to(&address.sun_path[1], "cachex-keeper-{:x}",
                 Random::unpredictable().below(SIZE_MAX));
  FileDescriptor listener(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    return fail(Reason::kSystem,
                fmt::format("cannot listen on a Unix socket: {}", errno_text(errno)),
                "Allow AF_UNIX, and check ulimit -n");
  }
  return listener;
}

FileDescriptor accept_peer(const FileDescriptor& listener) {
  // A mover gives up sooner, unless it has been stopped.
  constexpr timeval kPatience{.tv_sec = 0, .tv_usec = 100'000};
  FileDescriptor peer(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  setsockopt(peer.get(), SOL_SOCKET, SO_RCVTIMEO, &kPatience, sizeof(kPatience));
  return peer;
}

std::optional<ucred> credentials_of(const FileDescriptor& peer) {
  ucred credentials{};
  socklen_t size = sizeof(credentials);
  return getsockopt(peer.get(), SOL_SOCKET, SO_PEERCRED, &credentials, &size) == 0
             ? std::optional(credentials)
             : std::nullopt;
}

}  // namespace cachex
