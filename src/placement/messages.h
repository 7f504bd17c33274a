// Messages of a fixed size, over the keeper's Unix sockets.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <optional>

#include "base/result.h"
#include "os/file_descriptor.h"

namespace cachex {

// Listens at a new abstract address, which it writes to `address`.
Result<FileDescriptor> listen_at_new_address(sockaddr_un& address);
// Takes the next connection. Each message from it is awaited for a tenth of a second.
FileDescriptor accept_peer(const FileDescriptor& listener);
std::optional<ucred> credentials_of(const FileDescriptor& peer);

template <typename Message>
std::optional<Message> receive_message(const FileDescriptor& peer) {
  Message message{};
  return recv(peer.get(), &message, sizeof(message), 0) == sizeof(message) ? std::optional(message)
                                                                           : std::nullopt;
}

bool send_message(const FileDescriptor& peer, const auto& message) {
  return send(peer.get(), &message, sizeof(message), MSG_NOSIGNAL | MSG_DONTWAIT) ==
         sizeof(message);
}

}  // namespace cachex
