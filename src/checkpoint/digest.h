#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace lockstep {

// A running hash, the same on every machine. It tells accidents apart, not forgeries.
class Digest {
 public:
  Digest& Add(std::span<const std::byte> bytes);
  Digest& Add(std::string_view text) { return Add(std::as_bytes(std::span(text))); }
  Digest& Add(std::uint64_t number) { return Add(std::as_bytes(std::span(&number, 1))); }

  std::uint64_t value() const { return value_; }

 private:
  std::uint64_t value_ = 0;
};

}  // namespace lockstep
