#include "checkpoint/digest.h"

#include <xxhash.h>

// Where the library has it, this header selects the CPU's widest vectors. The hash is the same.
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

namespace lockstep {

Digest& Digest::Add(std::span<const std::byte> bytes) {
  value_ = XXH3_64bits_withSeed(bytes.data(), bytes.size(), value_);
  return *this;
}

}  // namespace lockstep
