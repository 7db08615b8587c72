#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "base/ids.h"
#include "ops/cpu/kernels/kernels.h"
#include "ops/cpu/pages.h"

namespace lockstep::cpu {

// One thread's room for a span of keys and values that a cache stores entry by entry. It lays them
// out as the tiles and panels that the kernels read.
class SpanStage {
 public:
  // `entry_at(i)` returns the entry of key i of the span, and is asked only for `keys`. Those may
  // run on into the next span, which the kernels then prefetch. The result is valid until the next
  // call.
  template <typename EntryAt>
  KeySpan Load(const AttentionKernels& kernels, const EntryFormat& format, KeyRange keys,
               const EntryAt& entry_at) {
    const int end = std::min(keys.end, 2 * kKeySpan);
    // A neighbour fills each lane outside `keys`.
    for (int i = keys.begin / kLanes * kLanes; i < RoundUp(end, kLanes); ++i) {
      entries_[i] = entry_at(std::clamp(i, keys.begin, end - 1));
    }
    return Arrange(kernels, format, {keys.begin, end});
  }

 private:
  KeySpan Arrange(const AttentionKernels& kernels, const EntryFormat& format, KeyRange keys);

  std::array<const std::byte*, 2 * kKeySpan> entries_{};
  Pages room_;
};

}  // namespace lockstep::cpu
