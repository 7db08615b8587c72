#pragma once

#include <memory>
#include <span>

#include "ops/cuda/device_cache.h"
#include "ops/cuda/kernels/attention.h"

namespace lockstep::cuda {

// Attention with the portable recipe.
class PortableCache final : public DeviceCache {
 public:
  using DeviceCache::DeviceCache;

  std::unique_ptr<AttentionPlan> Plan(std::span<const SequenceSpan> sequences) override;
  void Poison(BlockId block, int first_slot) override;
  void StoreKv(Ops& ops, Matrix k, Matrix v, AttentionPlan& plan,
               const AttentionSpec& spec) override;
  void Attention(Ops& ops, const Context& context, Matrix q, Matrix k, Matrix v,
                 AttentionPlan& plan, const AttentionSpec& spec, Matrix out) override;

 private:
  struct Bundles;
  struct Work;
  struct WorkPlan;

  void StoreSlots(View k, View v, const CacheSlot* slots, int rows, int layer);
  Work StageWork(const Context& context, const AttentionArgs& args,
                 std::span<const SequenceSpan> sequences);
  void Attend(AttentionArgs& args, const Bundles& bundles, int shares);
};

}  // namespace lockstep::cuda
