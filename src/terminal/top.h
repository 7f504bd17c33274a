#pragma once

#include "terminal/feed.h"

namespace cachex::terminal {

struct TopOptions {
  std::optional<std::string> agent;  // its address; without one, top measures
  SystemFiles files;
};

// Shows the live screen until the user or a signal ends it. Call it before any thread starts.
Result<> run_top(const TopOptions& options);

struct TopText {
  std::string text;
  bool has_reading = false;
};

// The same screen as plain text. If it has to measure, it does so for `duration`.
Result<TopText> top_once(const TopOptions& options, Duration duration);

}  // namespace cachex::terminal
