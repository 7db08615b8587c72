#include "ops/cuda/device_cache.h"

#include <algorithm>
#include <array>
#include <limits>
#include <memory>
#include <utility>

#include "ops/cuda/attention.h"
#include "ops/cuda/mma_attention.h"
#include "ops/shapes.h"

namespace lockstep::cuda {
namespace {

// Returns a view that still lacks its memory.
CacheView DescribeCache(const KvShape& shape) {
  CheckCache(shape);
  const int size = SizeOf(shape.dtype);
  const int vectors = CeilDiv(shape.head_dim * size, kVectorBytes);
  return {.block_size = shape.block_size,
          .kv_heads = shape.kv_heads,
          .head_dim = shape.head_dim,
          .value_dim = shape.value_dim(),
          .vectors = vectors,
          .dims = vectors * kVectorBytes / size};
}

// The bytes that one layer takes of a block.
std::int64_t LayerBytes(const CacheView& view) {
  return std::int64_t{view.halves()} * view.kv_heads * view.block_size * view.vectors *
         kVectorBytes;
}

// The same for one indexer's keys.
std::int64_t IndexLayerBytes(const KvShape& shape) {
  return std::int64_t{shape.block_size} * RoundUp(shape.index.dim, kIndexDimStep) *
         SizeOf(shape.dtype);
}

}  // namespace

KvCaches DeviceCache::CreateAll(const Context& context, std::span<const KvShape> shapes,
                                int blocks) {
  std::int64_t block_bytes = 0;
  for (const KvShape& shape : shapes) {
    block_bytes = std::max(block_bytes, shape.layers * LayerBytes(DescribeCache(shape)) +
                                            shape.index.layers * IndexLayerBytes(shape));
  }
  const Pool pool{context.launcher.Allocate(blocks * block_bytes), blocks, block_bytes};
  KvCaches caches;
  for (const KvShape& shape : shapes) {
    if (context.uses_tensor_cores() && shape.dtype != DType::kFloat32) {
      caches.push_back(std::make_unique<MmaCache>(context.launcher, shape, pool));
    } else {
      caches.push_back(std::make_unique<PortableCache>(context.launcher, shape, pool));
    }
  }
  return caches;
}

DeviceCache::DeviceCache(Launcher& launcher, const KvShape& shape, Pool pool)
    : launcher_(launcher), shape_(shape), pool_(std::move(pool)), view_(DescribeCache(shape)) {
  view_.block_bytes = pool_.block_bytes;
}

std::int64_t DeviceCache::layer_bytes() const { return LayerBytes(view_); }

CacheView DeviceCache::Layer(int layer) const {
  CacheView view = view_;
  view.data = pool_.memory.get() + layer_bytes() * layer;
  return view;
}

IndexView DeviceCache::IndexLayer(int layer) const {
  return {.data = Layer(shape_.layers).data + layer * IndexLayerBytes(shape_),
          .block_bytes = pool_.block_bytes,
          .block_size = shape_.block_size,
          .dim = shape_.index.dim,
          .padded_dim = RoundUp(shape_.index.dim, kIndexDimStep),
          .dtype = shape_.dtype};
}

IndexArgs DeviceCache::IndexArgsFor(AttentionPlan& plan, const IndexerSpec& spec) {
  const Sight all{.window = std::numeric_limits<int>::max(),
                  .choice = {.pool = shape_.index.pool, .first_position = spec.first_position}};
  IndexArgs args = dynamic_cast<DevicePlan&>(plan).index_rows.Get(launcher_, all, [&] {
    const Tables tables = StageTables(plan.sequences, all);
    std::vector<IndexRow> rows;
    for (int i = 0; i < Count(plan.sequences); ++i) {
      for (int row = 0; row < plan.sequences[i].rows; ++row) {
        rows.push_back({tables.origins[i], plan.sequences[i].start + row});
      }
    }
    return IndexArgs{.choice = all.choice,
                     .tables = tables.blocks,
                     .rows = launcher_.Stage(rows),
                     .row_count = Count(rows)};
  });
  args.keys = IndexLayer(spec.layer);
  return args;
}

void DeviceCache::PoisonIndex(BlockId block, int first_slot) {
  std::vector<IndexRow> rows;
  for (int slot = first_slot; slot < shape_.block_size; ++slot) rows.push_back({0, slot});
  // A NaN would score zero and go unnoticed.
  const std::vector large(shape_.index.dim, 256.0F);
  for (int layer = 0; layer < shape_.index.layers; ++layer) {
    launcher_.Add(kStoreIndexKeys, {{Padded(Count(rows))}, {IndexLayer(layer).padded_dim}},
                  IndexArgs{.keys = IndexLayer(layer),
                            .choice = {.pool = shape_.index.pool},
                            .tables = launcher_.Stage(std::array{CheckedBlock(block)}),
                            .rows = launcher_.Stage(rows),
                            .row_count = Count(rows),
                            .x = {const_cast<float*>(launcher_.Stage(large)), 0}});
  }
}

int DeviceCache::CheckedBlock(BlockId block) const {
  CHECK(ToIndex(block) >= 0 && ToIndex(block) < pool_.blocks, "block {} of {}", ToIndex(block),
        pool_.blocks);
  return ToIndex(block);
}

Sight DeviceCache::SightOf(Matrix q, const AttentionSpec& spec) const {
  return {.group = q.cols / (shape_.kv_heads * shape_.head_dim),
          .window = spec.window.value_or(std::numeric_limits<int>::max()),
          .causal = spec.causal,
          .choice = spec.ChoiceIn(shape_)};
}

std::span<const BlockId> DeviceCache::BlocksOf(const SequenceSpan& sequence,
                                               int first_position) const {
  if (sequence.rows == 0) return {};
  const int end = CeilDiv(sequence.start + sequence.rows, shape_.block_size);
  CHECK(end <= Count(sequence.blocks), "{} blocks of a table of {}", end, sequence.blocks.size());
  return sequence.blocks.first(end).subspan(first_position / shape_.block_size);
}

const CacheSlot* DeviceCache::Slots(AttentionPlan& plan) const {
  return dynamic_cast<DevicePlan&>(plan).slots.Get(launcher_, {}, [&] {
    std::vector<CacheSlot> slots;
    for (const SequenceSpan& sequence : plan.sequences) {
      const std::span blocks = BlocksOf(sequence, 0);
      for (int position = sequence.start; position < sequence.start + sequence.rows; ++position) {
        slots.push_back(
            {CheckedBlock(blocks[position / shape_.block_size]), position % shape_.block_size});
      }
    }
    return launcher_.Stage(slots);
  });
}

DeviceCache::Tables DeviceCache::StageTables(std::span<const SequenceSpan> sequences,
                                             const Sight& sight) {
  Tables staged{};
  staged.sequences.reserve(sequences.size());
  staged.origins.reserve(sequences.size());
  std::vector<int> skipped;
  tables_.clear();
  for (const SequenceSpan& sequence : sequences) {
    const int first_key = sight.KeysOf(sequence.start, sequence.rows, 0).begin;
    const std::span seen = BlocksOf(sequence, first_key);
    // A prompt's rows that skip nothing stay together. Those of a step that decodes do not, so that
    // its launches are the same at any length.
    int together = sight.choice.top_k == 0 ? sequence.rows : 0;
    for (int row = 0; row < sequence.rows && sight.choice.top_k > 0; ++row) {
      skipped.push_back(sight.choice.Skipped(sequence.start + row));
      if (sequence.rows > kMostDraftRows && skipped.back() == 0) ++together;
    }
    if (together > 0) staged.sequences.push_back({together, sequence.start, sequence.blocks});
    for (int row = together; row < sequence.rows; ++row) {
      const int position = sequence.start + row;
      staged.sequences.push_back({1, position - sight.choice.Skipped(position), sequence.blocks});
    }
    staged.origins.resize(staged.sequences.size(), Count(tables_) - first_key / shape_.block_size);
    tables_.insert(tables_.end(), seen.begin(), seen.end());
  }
  // A negative id wraps around, so checking the largest checks all.
  unsigned largest = 0;
  for (const BlockId block : tables_) largest = std::max(largest, static_cast<unsigned>(block));
  if (!tables_.empty()) CheckedBlock(static_cast<BlockId>(largest));
  staged.blocks = reinterpret_cast<const int*>(launcher_.Stage(tables_));
  staged.skipped = launcher_.Stage(skipped);
  return staged;
}

}  // namespace lockstep::cuda
