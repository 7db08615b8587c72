#include "ops/cuda/attention.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <utility>

#include "ops/shapes.h"

namespace lockstep::cuda {
namespace {

constexpr int kStoreThreads = 128;
constexpr int kDraftRows = 32;  // Enough for any draft.
// Blocks that share the spans of bundles, for each multiprocessor and for each bundle.
constexpr int kBlocksWanted = 8;
constexpr int kLeastShares = 2;
constexpr int kMostShares = 128;

// Returns a view that still lacks its memory.
CacheView DescribeCache(const KvShape& shape) {
  CheckCache(shape);
  const int size = SizeOf(shape.dtype);
  const int vectors = CeilDiv(shape.head_dim * size, kVectorBytes);
  return {.block_size = shape.block_size,
          .kv_heads = shape.kv_heads,
          .head_dim = shape.head_dim,
          .vectors = vectors,
          .dims = vectors * kVectorBytes / size};
}

// The bytes that one layer takes of a block.
std::int64_t LayerBytes(const CacheView& view) {
  return std::int64_t{view.kv_heads} * (view.block_size / kTilePositions) * view.tile_bytes();
}

}  // namespace

KvCaches DeviceCache::CreateAll(Launcher& launcher, std::span<const KvShape> shapes, int blocks) {
  std::int64_t block_bytes = 0;
  for (const KvShape& shape : shapes) {
    block_bytes = std::max(block_bytes, shape.layers * LayerBytes(DescribeCache(shape)));
  }
  const DeviceMemory memory = launcher.Allocate(blocks * block_bytes);
  KvCaches caches;
  for (const KvShape& shape : shapes) {
    caches.push_back(std::make_unique<DeviceCache>(launcher, shape, blocks, block_bytes, memory));
  }
  return caches;
}

DeviceCache::DeviceCache(Launcher& launcher, const KvShape& shape, int blocks,
                         std::int64_t block_bytes, DeviceMemory memory)
    : launcher_(launcher),
      shape_(shape),
      blocks_(blocks),
      view_(DescribeCache(shape)),
      memory_(std::move(memory)) {
  view_.block_bytes = block_bytes;
}

CacheView DeviceCache::Layer(int layer) const {
  CacheView view = view_;
  view.data = memory_.get() + LayerBytes(view) * layer;
  return view;
}

int DeviceCache::BlockAt(std::span<const BlockId> blocks, int index) const {
  CHECK(index < Count(blocks), "block {} of a table of {}", index, blocks.size());
  const int block = ToIndex(blocks[index]);
  CHECK(block >= 0 && block < blocks_, "block {} of {}", block, blocks_);
  return block;
}

void DeviceCache::Poison(BlockId block, int first_slot) {
  slots_.clear();
  for (int slot = first_slot; slot < shape_.block_size; ++slot) {
    slots_.push_back({BlockAt({&block, 1}, 0), slot});
  }
  const std::vector nans(shape_.kv_heads * shape_.head_dim,
                         std::numeric_limits<float>::quiet_NaN());
  const View every_row{const_cast<float*>(launcher_.Stage(nans)), 0};
  for (int layer = 0; layer < shape_.layers; ++layer) StoreSlots(every_row, every_row, layer);
}

void DeviceCache::Store(Matrix k, Matrix v, std::span<const SequenceSpan> sequences, int layer) {
  CheckStore(k, v, sequences, layer, shape_);
  slots_.clear();
  for (const SequenceSpan& sequence : sequences) {
    for (int position = sequence.start; position < sequence.start + sequence.rows; ++position) {
      slots_.push_back(
          {BlockAt(sequence.blocks, position / shape_.block_size), position % shape_.block_size});
    }
  }
  StoreSlots(ViewOf(k), ViewOf(v), layer);
}

void DeviceCache::StoreSlots(View k, View v, int layer) {
  const int vectors = 2 * shape_.kv_heads * view_.vectors;
  launcher_.Add(CacheKernelsFor(shape_.dtype).store,
                {{Padded(Count(slots_)), CeilDiv(vectors, kStoreThreads)},
                 {std::min(vectors, kStoreThreads)}},
                StoreArgs{Layer(layer), k, v, launcher_.Stage(slots_), Count(slots_)});
}

void DeviceCache::Attention(const Context& context, Matrix q, Matrix k, Matrix v,
                            std::span<const SequenceSpan> sequences, const AttentionSpec& spec,
                            Matrix out) {
  CheckAttention(q, k, sequences, spec, shape_, out);
  Store(k, v, sequences, spec.layer);
  AttentionArgs args{.cache = Layer(spec.layer),
                     .q = ViewOf(q),
                     .out = ViewOf(out),
                     .group = q.cols / k.cols,
                     .window = spec.window.value_or(std::numeric_limits<int>::max()),
                     .first_position = spec.first_position,
                     .causal = spec.causal,
                     .scale = spec.scale,
                     .sinks = spec.sinks != nullptr ? spec.sinks->data.get() : nullptr};
  PlanBundles(args, sequences);
  args.tables = launcher_.Stage(tables_);
  if (!few_.empty()) AttendFew(context, args);
  if (!many_.empty()) Attend(args, many_, 1);
}

void DeviceCache::PlanBundles(const AttentionArgs& args, std::span<const SequenceSpan> sequences) {
  tables_.clear();
  few_.clear();
  many_.clear();
  int first_row = 0;
  for (const SequenceSpan& sequence : sequences) {
    if (sequence.rows == 0) continue;
    QueryBundle bundle{
        .first_row = first_row, .start = sequence.start, .rows = sequence.rows, .partials = -1};
    const int first_block = args.KeysOf(bundle, 0).begin / shape_.block_size;
    const int end_block = CeilDiv(sequence.start + sequence.rows, shape_.block_size);
    bundle.table = Count(tables_) - first_block;
    for (int i = first_block; i < end_block; ++i) tables_.push_back(BlockAt(sequence.blocks, i));
    // Late rows see more keys. Starting with them leaves short blocks for the end.
    for (int end = sequence.rows * args.group; end > 0; end -= kBundleQueries) {
      bundle.queries = std::min(end, kBundleQueries);
      bundle.first_query = end - bundle.queries;
      (sequence.rows <= kDraftRows ? few_ : many_).push_back(bundle);
    }
    first_row += sequence.rows;
  }
}

// The grids do not depend on the length of any context, so a graph serves as it grows.
void DeviceCache::AttendFew(const Context& context, AttentionArgs args) {
  const std::int64_t partial_floats = std::int64_t{shape_.kv_heads} * args.partial_floats();
  std::int64_t partials = 0;
  for (QueryBundle& bundle : few_) {
    const KeyRange keys = args.KeysOf(bundle);
    const int spans = CeilDiv(keys.end, kKeySpan) - keys.begin / kKeySpan;
    const std::int64_t wanted = partials + std::int64_t{spans} * bundle.queries;
    if (spans == 1 || 4 * wanted * partial_floats > context.wave_bytes) continue;
    bundle.partials = static_cast<int>(partials);
    partials = wanted;
  }
  context.workspace.Divide(
      [&](Workspace& space) { args.partials = space.Take<float>(partials * partial_floats); });
  const int bundles = Padded(Count(few_));
  const int shares =
      kBlocksWanted * launcher_.gpu().multiprocessors() / (bundles * shape_.kv_heads);
  Attend(args, few_, std::clamp(shares, kLeastShares, kMostShares));
  launcher_.Add(kMergeSpans, {{bundles, shape_.kv_heads}, {kWarp, kMergeWarps}}, args);
}

void DeviceCache::Attend(AttentionArgs& args, std::span<const QueryBundle> bundles, int shares) {
  args.bundles = launcher_.Stage(bundles);
  args.bundle_count = Count(bundles);
  launcher_.Add(CacheKernelsFor(shape_.dtype).attend,
                {{Padded(args.bundle_count), shape_.kv_heads, shares},
                 {kKeySpan},
                 (kBundleQueries + kTilePositions) * view_.dims * 4},
                args);
}

}  // namespace lockstep::cuda
