#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "ops/ops.h"
#include "ops/tensor_core.h"

namespace lockstep::cpu {

// The scalar recipe of attention on tensor cores, and its cache. That holds each number as the
// 16-bit factor that it becomes, in memory of its own.
class TensorCoreCache final : public KvCache {
 public:
  // `shape.dtype` has 8 or 16 bits.
  TensorCoreCache(const recipe::TensorCore& core, const KvShape& shape, int blocks);

  void Poison(BlockId block, int first_slot) override;

  // These keep the contracts of their namesakes in Ops. `ops` runs the steps around attention.
  void StoreKv(Ops& ops, Matrix k, Matrix v, std::span<const SequenceSpan> sequences,
               const AttentionSpec& spec);
  void Attention(Ops& ops, Matrix q, Matrix k, Matrix v, std::span<const SequenceSpan> sequences,
                 const AttentionSpec& spec, Matrix out);

 private:
  // The keys that one row sees of one KV head.
  struct VisibleKeys {
    std::span<const BlockId> blocks;
    int layer;
    int head;
    int begin;
    int end;
  };
  class QueryGroup;

  // Returns the key, which the value follows.
  std::uint16_t* Entry(std::span<const BlockId> blocks, int position, int layer, int head) const;

  const recipe::TensorCore& core_;
  KvShape shape_;
  int blocks_;
  std::unique_ptr<std::uint16_t[]> numbers_;
};

}  // namespace lockstep::cpu
