#pragma once

#include <memory>
#include <span>

#include "ops/cuda/device_cache.h"
#include "ops/cuda/kernels/mma_attention.h"

namespace lockstep::cuda {

// Attention on tensor cores, for a cache of 8 or 16 bits. A wave takes at most three launches.
class MmaCache final : public DeviceCache {
 public:
  using DeviceCache::DeviceCache;

  std::unique_ptr<AttentionPlan> Plan(std::span<const SequenceSpan> sequences) override;
  void Poison(BlockId block, int first_slot) override;
  void StoreKv(Ops& ops, Matrix k, Matrix v, AttentionPlan& plan,
               const AttentionSpec& spec) override;
  void Attention(Ops& ops, const Context& context, Matrix q, Matrix k, Matrix v,
                 AttentionPlan& plan, const AttentionSpec& spec, Matrix out) override;

 private:
  struct Work;
  struct WorkPlan;

  void AttendWave(const Context& context, Matrix q, Matrix k, Matrix v, AttentionPlan& plan,
                  const AttentionSpec& spec, Matrix out);
  HeadSource SourceOf(Matrix x, const HeadTransform& transform) const;
  // Adds any keys and values to `args`, which has any queries, and launches.
  void Prepare(PrepareArgs args, Matrix k, Matrix v, AttentionPlan& plan,
               const AttentionSpec& spec);
};

}  // namespace lockstep::cuda
