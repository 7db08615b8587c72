#include "ops/cpu/span_stage.h"

namespace lockstep::cpu {

KeySpan SpanStage::Arrange(const AttentionKernels& kernels, const EntryFormat& format,
                           KeyRange keys) {
  const DType dtype = StagedType(format.dtype);
  const std::size_t size = SizeOf(dtype);
  const std::size_t tile_bytes = size * kLanes * format.head_dim;
  const std::size_t bytes =
      kSpanTiles * tile_bytes +
      size * kPanelStride * (CeilDiv(format.value_dim, kLanes) + kPanelOverrun);
  if (room_.size() < bytes) room_ = Pages(bytes);

  std::byte* const panels = room_.data() + kSpanTiles * tile_bytes;
  KeySpan span{.dtype = dtype,
               .head_dim = format.head_dim,
               .value_dim = format.value_dim,
               .scale = 1,
               .panels = panels,
               .upcoming_entries = &entries_[kKeySpan],
               .upcoming_count = std::max(keys.end - kKeySpan, 0),
               .entry_bytes = (format.first_value + format.head_dim) * SizeOf(format.dtype)};
  const int end = std::min(keys.end, kKeySpan);
  for (int first = keys.begin / kLanes * kLanes; first < end; first += kLanes) {
    for (int i = first + kLanes; i < std::min(first + 2 * kLanes, end); ++i) {
      for (int at = 0; at < span.entry_bytes; at += kCacheLine)
        __builtin_prefetch(entries_[i] + at);
    }
    std::byte* const tile = room_.data() + first / kLanes * tile_bytes;
    kernels.stage(format, &entries_[first], tile, panels + size * first * kLanes);
    span.tiles[first / kLanes] = tile;
  }
  return span;
}

}  // namespace lockstep::cpu
