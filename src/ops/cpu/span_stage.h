#pragma once

#include <algorithm>
#include <cstddef>

#include "base/ids.h"
#include "ops/cpu/kernels/kernels.h"
#include "ops/cpu/pages.h"

namespace lockstep::cpu {

// One thread's room for a span of keys and values that a cache stores entry by entry. It lays them
// out as the tiles that the kernels read.
class SpanStage {
 public:
  // `entry_at(i)` returns the entry of key i of the span, and is asked only for `keys`. The result
  // is valid until the next call.
  template <typename EntryAt>
  KeySpan Load(const AttentionKernels& kernels, const EntryFormat& format, KeyRange keys,
               const EntryAt& entry_at) {
    const DType dtype = StagedType(format.dtype);
    const std::size_t tile_bytes = std::size_t{2} * kLanes * format.head_dim * SizeOf(dtype);
    if (room_.size() < kSpanTiles * tile_bytes + kTileOverrun) {
      room_ = Pages(kSpanTiles * tile_bytes + kTileOverrun);
    }

    // A neighbour fills each lane outside `keys`.
    const int begin = keys.begin / kLanes * kLanes;
    const int end = RoundUp(keys.end, kLanes);
    const std::byte* entries[kKeySpan];
    for (int i = begin; i < end; ++i)
      entries[i] = entry_at(std::clamp(i, keys.begin, keys.end - 1));

    const int entry_bytes =
        (format.values == EntryValues::kAfterKey ? 2 : 1) * format.head_dim * SizeOf(format.dtype);
    KeySpan span{.dtype = dtype, .head_dim = format.head_dim};
    for (int first = begin; first < end; first += kLanes) {
      for (int i = first + kLanes; i < std::min(first + 2 * kLanes, end); ++i) {
        for (int at = 0; at < entry_bytes; at += kCacheLine)
          __builtin_prefetch(entries[i] + at, 0, 2);
      }
      std::byte* const tile = room_.data() + first / kLanes * tile_bytes;
      kernels.stage(format, entries + first, tile);
      span.tiles[first / kLanes] = tile;
    }
    return span;
  }

 private:
  Pages room_;
};

}  // namespace lockstep::cpu
