#include "checkpoint/digest.h"

#include <xxhash.h>

namespace lockstep {

Digest& Digest::Add(std::span<const std::byte> bytes) {
  value_ = XXH3_64bits_withSeed(bytes.data(), bytes.size(), value_);
  return *this;
}

}  // namespace lockstep
