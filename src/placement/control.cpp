#include "placement/control.h"

#include "placement/messages.h"

namespace cachex {

void answer_request(const FileDescriptor& listener,
                    const std::function<RecolorAnswer(const RecolorRequest&)>& carry_out) {
  const FileDescriptor client = accept_peer(listener);
  const std::optional<ucred> peer = credentials_of(client);
  // Anyone can connect, so nothing is awaited from a stranger.
  if (!peer || (peer->uid != 0 && peer->uid != geteuid())) {
    return;
  }
  std::optional<RecolorRequest> request = receive_message<RecolorRequest>(client);
  if (request && request->colors != 0 && request->cpu_share >= 0 && request->cpu_share <= 1) {
    request->followed_metrics.back() = '\0';
    send_message(client, carry_out(*request));
  }
}

}  // namespace cachex
