#pragma once

#include <cstddef>
#include <limits>
#include <span>
#include <string_view>

#include "engine/request.h"
#include "text/vocabulary.h"

namespace lockstep {

struct RequestLogOptions {
  bool enabled = false;
  std::size_t max_length = std::numeric_limits<std::size_t>::max();  // In bytes, and in ids.
};

// Logs a request's settings, and at the debug level its first prompt. Any thread.
struct RequestLog {
  void Record(std::string_view id, std::span<const Request> choices) const;

  RequestLogOptions options;
  const Vocabulary& vocabulary;
};

}  // namespace lockstep
