#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "ops/cpu/index_keys.h"
#include "ops/cpu/pages.h"
#include "ops/ops.h"
#include "ops/tensor_core.h"

namespace lockstep::cpu {

// The scalar recipe of attention on tensor cores, and its cache. That holds each number as the
// 16-bit factor that it becomes, in memory of its own.
class TensorCoreCache final : public KvCache {
 public:
  // `shape.dtype` has 8 or 16 bits.
  TensorCoreCache(const recipe::TensorCore& core, const KvShape& shape, int blocks);

  const IndexKeys& index() const { return index_; }

  void Poison(BlockId block, int first_slot) override;

  // These keep the contracts of their namesakes in Ops. `ops` runs the steps around attention.
  void StoreKv(Ops& ops, Matrix k, Matrix v, std::span<const SequenceSpan> sequences,
               const AttentionSpec& spec);
  void Attention(Ops& ops, Matrix q, Matrix k, Matrix v, std::span<const SequenceSpan> sequences,
                 const AttentionSpec& spec, Matrix out);
  void ChooseKeys(Ops& ops, Matrix q, std::optional<Matrix> weights,
                  std::span<const SequenceSpan> sequences, const IndexerSpec& spec,
                  Matrix chosen) const;

 private:
  // The keys that one row sees of one KV head.
  struct VisibleKeys {
    std::span<const BlockId> blocks;
    int layer;
    int head;
    int begin;
    int end;  // These two are places (ops/key_choice.h).
    KeyChoice choice;
    int skipped;
    const float* chosen;
  };
  class QueryGroup;

  // Returns the key, which any value follows.
  std::uint16_t* Entry(std::span<const BlockId> blocks, int position, int layer, int head) const;
  // `value` is null for a latent.
  void StoreEntry(const float* key, const float* value, std::uint16_t* entry) const;
  // `weights` may be null.
  std::vector<float> ScoreIndex(std::span<const float> queries, const float* weights,
                                const SequenceSpan& row, const KeyChoice& choice, int layer) const;

  const recipe::TensorCore& core_;
  KvShape shape_;
  int blocks_;
  std::unique_ptr<std::uint16_t[]> numbers_;
  Pages index_pages_;
  IndexKeys index_;
};

}  // namespace lockstep::cpu
