// Errors are values: a cause for metrics, and a sentence with the remedy for people.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <system_error>
#include <tl/expected.hpp>
#include <utility>

namespace cachex {

enum class Cause {
  kUnsupported,
  kTimer,
  kMemory,
  kTopology,
  kColors,
  kEvictionSets,
  kDisturbed,
  kSystem,
  kStopped,
};

// Values of the `reason` label, in the order of Cause.
inline constexpr std::array<std::string_view, 9> kCauseNames = {
    "unsupported",   "timer",     "memory", "topology", "colors",
    "eviction_sets", "disturbed", "system", "stopped"};

constexpr std::string_view name(Cause cause) {
  return kCauseNames.at(static_cast<std::size_t>(cause));
}

struct Error {
  Cause cause;
  std::string message;
};

template <typename T = void>
using Result = tl::expected<T, Error>;

inline tl::unexpected<Error> fail(Error error) { return tl::unexpected(std::move(error)); }

inline tl::unexpected<Error> fail(Cause cause, std::string message) {
  return fail({cause, std::move(message)});
}

inline std::string errno_text(int error) { return std::generic_category().message(error); }

}  // namespace cachex

// Returns from the calling function if `result` holds an error.
#define CACHEX_TRY(result)                      \
  do {                                          \
    if (const auto& tried = (result); !tried) { \
      return ::cachex::fail(tried.error());     \
    }                                           \
  } while (false)
