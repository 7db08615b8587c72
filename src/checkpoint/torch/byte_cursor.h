#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "base/error.h"

namespace lockstep {

// Reads borrowed bytes from the front, and throws Error rather than pass their end.
class ByteCursor {
 public:
  explicit ByteCursor(std::string_view bytes, std::uint64_t skipped = 0) : rest_(bytes) {
    Take(skipped);
  }

  bool empty() const { return rest_.empty(); }

  std::string_view Take(std::uint64_t size) {
    if (size > rest_.size()) throw Error("it is truncated, or points beyond its end");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  // Consumes the newline, and leaves it out.
  std::string_view Line() {
    const std::string_view line = Take(rest_.find('\n'));
    Take(1);
    return line;
  }

  // Little-endian.
  template <typename Integer>
  Integer Read() {
    Integer value{};
    const std::string_view bytes = Take(sizeof value);
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

 private:
  std::string_view rest_;
};

}  // namespace lockstep
