#include "ops/cpu/tensor_core_attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <vector>

#include "base/check.h"
#include "base/float_mode.h"
#include "base/thread_pool.h"
#include "ops/cpu/block_table.h"
#include "ops/cpu/indexer.h"
#include "ops/online_softmax.h"
#include "ops/shapes.h"

namespace lockstep::cpu {
namespace {

constexpr std::uint16_t kNanFactor = 0x7FFF;  // In both types.

// Rounds `x` as a cache of that type does.
std::uint16_t CachedFactor(DType dtype, float x) {
  using enum DType;
  if (dtype == kBFloat16) return NarrowForCache<kBFloat16>(x);
  if (dtype == kFloat8E4M3) x = Float8E4M3ToFloat(NarrowForCache<kFloat8E4M3>(x));
  if (dtype == kFloat8E5M2) x = Float8E5M2ToFloat(NarrowForCache<kFloat8E5M2>(x));
  return NarrowForCache<kFloat16>(x);
}

std::int64_t IndexBlockBytes(KvShape shape) {
  shape.layers = 0;
  return shape.BytesPerBlock();
}

}  // namespace

// The queries of one row that share a KV head. It never reads a key that they do not see.
class TensorCoreCache::QueryGroup {
 public:
  QueryGroup(const TensorCoreCache& cache, const VisibleKeys& keys, std::span<const float> queries,
             float scale)
      : cache_(cache),
        keys_(keys),
        type_(online_softmax::FactorType(cache.shape_.dtype)),
        dims_(cache.shape_.head_dim),
        value_dims_(cache.shape_.value_dim()),
        count_(Count(queries) / dims_),
        scale_(scale * online_softmax::kLog2E) {
    for (const float query : queries) queries_.push_back(CachedFactor(type_, query));
  }

  // `sinks` may be null.
  void Attend(const float* sinks, float* out) {
    std::vector<online_softmax::Total> totals(count_);
    for (int i = 0; i < count_ && sinks != nullptr; ++i) {
      totals[i] = online_softmax::Total::OfSink(sinks[i]);
    }
    std::fill_n(out, count_ * value_dims_, 0.0F);
    for (int first = keys_.begin / kTile * kTile; first < keys_.end;) {
      segments_.assign(count_, {});
      weighted_.assign(count_ * value_dims_, 0);
      const int end = std::min(RoundUp(first + 1, online_softmax::kSegmentKeys), keys_.end);
      for (; first < end; first += kTile) AddTile(first);
      for (int i = 0; i < count_; ++i) {
        const auto& [maximum, sums] = segments_[i];
        const auto blend = totals[i].Merge(maximum, (sums[0] + sums[1]) + (sums[2] + sums[3]));
        for (int j = i * value_dims_; j < (i + 1) * value_dims_; ++j) {
          out[j] = blend(out[j], weighted_[j]);
        }
      }
    }
    for (int j = 0; j < count_ * value_dims_; ++j) {
      out[j] = totals[j / value_dims_].Normalize(out[j]);
    }
  }

 private:
  static constexpr int kTile = online_softmax::kTileKeys;

  struct Segment {
    float maximum = -math::kInfinity;
    std::array<float, 4> sums{};  // Pairs of keys go to these in turn.
  };

  void AddTile(int first) {
    const int begin = std::max(keys_.begin - first, 0);
    const int end = std::min(keys_.end - first, kTile);
    std::vector<std::uint16_t> keys(kTile * dims_);
    std::vector<std::uint16_t> values(value_dims_ * kTile);  // Transposed.
    for (int j = begin; j < end; ++j) {
      const int position = keys_.choice.PositionAt(first + j, keys_.skipped, keys_.chosen);
      const std::uint16_t* entry = cache_.Entry(keys_.blocks, position, keys_.layer, keys_.head);
      std::copy_n(entry, dims_, &keys[j * dims_]);
      const std::uint16_t* const value = cache_.shape_.latent > 0 ? entry : entry + dims_;
      for (int i = 0; i < value_dims_; ++i) values[i * kTile + j] = value[i];
    }

    std::vector<float> dots(count_ * kTile);
    TensorCoreProduct(cache_.core_, type_, {queries_.data(), count_, dims_},
                      {keys.data(), end, dims_}, dims_, dots.data(), kTile);
    std::vector<std::uint16_t> weights(count_ * kTile);
    for (int i = 0; i < count_; ++i) {
      auto& [maximum, sums] = segments_[i];
      const auto score = [&](int j) { return dots[i * kTile + j] * scale_; };
      const float earlier = maximum;
      for (int j = begin; j < end; ++j) maximum = std::fmax(maximum, score(j));
      const float shift = online_softmax::ShiftFor(maximum);
      const float decay = online_softmax::Exp2(earlier - shift);
      for (float& sum : sums) sum *= decay;
      for (float& sum : std::span(weighted_).subspan(i * value_dims_, value_dims_)) sum *= decay;
      for (int j = begin; j < end; ++j) {
        const float weight = online_softmax::Exp2(score(j) - shift);
        sums[j / 2 % 4] += weight;
        weights[i * kTile + j] = CachedFactor(type_, weight);
      }
    }
    TensorCoreProduct(cache_.core_, type_, {weights.data(), count_, kTile},
                      {values.data(), value_dims_, kTile}, end, weighted_.data(), value_dims_);
  }

  const TensorCoreCache& cache_;
  VisibleKeys keys_;
  DType type_;
  int dims_;
  int value_dims_;
  int count_;
  float scale_;
  std::vector<std::uint16_t> queries_;

  // These belong to the current segment.
  std::vector<Segment> segments_;
  std::vector<float> weighted_;
};

TensorCoreCache::TensorCoreCache(const recipe::TensorCore& core, const KvShape& shape, int blocks)
    : core_(core),
      shape_(shape),
      blocks_(blocks),
      index_pages_(shape.index.layers > 0 ? Pages(blocks * IndexBlockBytes(shape)) : Pages()),
      index_(shape, index_pages_.data(), blocks, IndexBlockBytes(shape)) {
  CheckCache(shape);
  CHECK(SizeOf(shape.dtype) <= 2, "tensor cores for a cache of {}", NameOf(shape.dtype));
  numbers_ = std::make_unique_for_overwrite<std::uint16_t[]>(
      blocks * (shape.BytesPerBlock() - IndexBlockBytes(shape)) / SizeOf(shape.dtype));
}

std::uint16_t* TensorCoreCache::Entry(std::span<const BlockId> blocks, int position, int layer,
                                      int head) const {
  const std::ptrdiff_t block = BlockAt(blocks, position, shape_.block_size, blocks_);
  const std::ptrdiff_t run = (block * shape_.layers + layer) * shape_.kv_heads + head;
  return &numbers_[(run * shape_.block_size + position % shape_.block_size) * shape_.entry_dim()];
}

void TensorCoreCache::Poison(BlockId block, int first_slot) {
  index_.Poison(block, first_slot);
  for (int layer = 0; layer < shape_.layers; ++layer) {
    for (int head = 0; head < shape_.kv_heads; ++head) {
      for (int slot = first_slot; slot < shape_.block_size; ++slot) {
        std::fill_n(Entry({&block, 1}, slot, layer, head), shape_.entry_dim(), kNanFactor);
      }
    }
  }
}

void TensorCoreCache::StoreEntry(const float* key, const float* value, std::uint16_t* entry) const {
  const int dims = shape_.head_dim;
  for (int i = 0; i < dims; ++i) entry[i] = CachedFactor(shape_.dtype, key[i]);
  std::uint16_t* const stored = value != nullptr ? entry + dims : entry;
  for (int i = 0; i < shape_.value_dim(); ++i) {
    const float number = (value != nullptr ? value : key)[i];
    stored[i] = std::isfinite(number) ? CachedFactor(shape_.dtype, number) : 0;
    if (!std::isfinite(number)) entry[dims - 1] = kNanFactor;
  }
}

void TensorCoreCache::StoreKv(Ops& ops, Matrix k, Matrix v, std::span<const SequenceSpan> sequences,
                              const AttentionSpec& spec) {
  CheckStore(k, v, sequences, spec.layer, shape_);
  const int dims = shape_.head_dim;
  TransformHeads(ops, spec.key, dims, k);
  TransformHeads(ops, spec.value, dims, v);
  const StandardFloatMode float_mode;
  int row = 0;
  for (const SequenceSpan& sequence : sequences) {
    for (int position = sequence.start; position < sequence.start + sequence.rows; ++position) {
      for (int head = 0; head < shape_.kv_heads; ++head) {
        StoreEntry(k.Row(row) + head * dims, shape_.latent > 0 ? nullptr : v.Row(row) + head * dims,
                   Entry(sequence.blocks, position, spec.layer, head));
      }
      ++row;
    }
  }
}

void TensorCoreCache::Attention(Ops& ops, Matrix q, Matrix k, Matrix v,
                                std::span<const SequenceSpan> sequences, const AttentionSpec& spec,
                                Matrix out) {
  CheckAttention(q, sequences, spec, shape_, out);
  TransformHeads(ops, spec.query, shape_.head_dim, q);
  if (k.cols > 0) StoreKv(ops, k, v, sequences, spec);

  std::vector<VisibleKeys> groups;  // By row, then by KV head.
  const KeyChoice choice = spec.ChoiceIn(shape_);
  for (const SequenceSpan& sequence : sequences) {
    const int end = sequence.start + sequence.rows;
    for (int next = sequence.start + 1; next <= end; ++next) {
      const int begin = std::max(next - spec.window.value_or(next), spec.first_position);
      const int skipped = choice.Skipped(next - 1);
      const float* const chosen =
          spec.chosen ? spec.chosen->Row(Count(groups) / shape_.kv_heads) : nullptr;
      for (int head = 0; head < shape_.kv_heads; ++head) {
        groups.push_back({sequence.blocks, spec.layer, head, begin,
                          spec.causal ? next - skipped : end, choice, skipped, chosen});
      }
    }
  }
  const int width = q.cols / shape_.kv_heads;
  ops.HostThreads().ParallelFor(Count(groups), [&](std::int64_t index, int /*thread*/) {
    const StandardFloatMode float_mode;
    const auto row = static_cast<int>(index / shape_.kv_heads);
    const int col = groups[index].head * width;
    QueryGroup(*this, groups[index], std::span(q.Row(row) + col, width), spec.scale)
        .Attend(spec.sinks != nullptr ? spec.sinks->data.get() + col / shape_.head_dim : nullptr,
                out.Row(row) + col / shape_.head_dim * shape_.value_dim());
  });
  TransformResult(ops, spec, out);
}

std::vector<float> TensorCoreCache::ScoreIndex(std::span<const float> queries, const float* weights,
                                               const SequenceSpan& row, const KeyChoice& choice,
                                               int layer) const {
  const DType type = online_softmax::FactorType(shape_.dtype);
  const int dims = shape_.index.dim;
  const int heads = Count(queries) / dims;
  const int count = choice.Candidates(row.start);
  std::vector<std::uint16_t> factors;  // The queries, and then the keys.
  for (const float query : queries) factors.push_back(CachedFactor(type, query));
  for (int group = 0; group < count; ++group) {
    const std::byte* const key = index_.At(row.blocks, choice.LastOfGroup(group), layer);
    for (int i = 0; i < dims; ++i) {
      factors.push_back(CachedFactor(type, LoadCached(shape_.dtype, key, i)));
    }
  }
  std::vector<float> dots(static_cast<std::size_t>(heads) * count);
  TensorCoreProduct(core_, type, {factors.data(), heads, dims},
                    {&factors[queries.size()], count, dims}, dims, dots.data(), count);

  std::vector<float> scores(count);
  for (int group = 0; group < count; ++group) {
    std::array<float, 4> sums{};  // Pairs of heads go to these in turn.
    for (int head = 0; head < heads; ++head) {
      const float dot = dots[head * count + group];
      float& sum = sums[head / 2 % 4];
      sum = std::fma(weights != nullptr ? weights[head] : 1, dot > 0 ? dot : 0, sum);
    }
    scores[group] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }
  return scores;
}

void TensorCoreCache::ChooseKeys(Ops& ops, Matrix q, std::optional<Matrix> weights,
                                 std::span<const SequenceSpan> sequences, const IndexerSpec& spec,
                                 Matrix chosen) const {
  CheckChoice(q, weights, sequences, spec, shape_, chosen);
  TransformHeads(ops, spec.query, shape_.index.dim, q);
  const KeyChoice choice{chosen.cols, shape_.index.pool, spec.first_position};
  std::vector<SequenceSpan> rows;
  SplitIntoRows(sequences, rows);
  ops.HostThreads().ParallelFor(q.rows, [&](int row, int /*thread*/) {
    const StandardFloatMode float_mode;
    const int position = rows[row].start;
    const std::vector<float> scores =
        choice.Skipped(position) == 0
            ? std::vector<float>(choice.Candidates(position))
            : ScoreIndex(std::span(q.Row(row), q.cols), weights ? weights->Row(row) : nullptr,
                         rows[row], choice, spec.layer);
    std::vector<std::uint32_t> room;
    ChooseBest(scores, std::span(chosen.Row(row), chosen.cols), room);
  });
}

}  // namespace lockstep::cpu
