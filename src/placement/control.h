// The keeper's end of `cachex recolor`.
#pragma once

#include <functional>

#include "os/file_descriptor.h"
#include "placement/protocol.h"

namespace cachex {

// Answers the next request that waits at `listener`. `carry_out` is called only for a well-formed
// one that comes from our own user or from root.
void answer_request(const FileDescriptor& listener,
                    const std::function<RecolorAnswer(const RecolorRequest&)>& carry_out);

}  // namespace cachex
