#pragma once

#include <cstddef>
#include <limits>
#include <string_view>

#include "engine/request.h"
#include "text/vocabulary.h"

namespace lockstep {

struct RequestLogOptions {
  bool enabled = false;
  std::size_t max_length = std::numeric_limits<std::size_t>::max();  // In bytes, and in ids.
};

// Logs the settings of a request's first choice, and at the debug level its prompt. Any thread.
struct RequestLog {
  void Record(std::string_view id, const Request& request, int choices) const;

  RequestLogOptions options;
  const Vocabulary& vocabulary;
};

}  // namespace lockstep
