#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ops/cuda/kernels/attention.h"
#include "ops/cuda/launcher.h"
#include "ops/ops.h"

namespace lockstep::cuda {

// The KV cache on the device, laid out as CacheView says, and the attention that goes through it.
// The methods keep the contracts of their namesakes in Ops.
class DeviceCache final : public KvCache {
 public:
  // Implements Ops::CreateKvCaches.
  static KvCaches CreateAll(Launcher& launcher, std::span<const KvShape> shapes, int blocks);

  // Block b starts at byte b * `block_bytes` of `memory`.
  DeviceCache(Launcher& launcher, const KvShape& shape, int blocks, std::int64_t block_bytes,
              DeviceMemory memory);

  const KvShape& shape() const { return shape_; }

  void Poison(BlockId block, int first_slot) override;

  void Store(Matrix k, Matrix v, std::span<const SequenceSpan> sequences, int layer);
  void Attention(const Context& context, Matrix q, Matrix k, Matrix v,
                 std::span<const SequenceSpan> sequences, const AttentionSpec& spec, Matrix out);

 private:
  CacheView Layer(int layer) const;
  int BlockAt(std::span<const BlockId> blocks, int index) const;
  void StoreSlots(View k, View v, int layer);
  void PlanBundles(const AttentionArgs& args, std::span<const SequenceSpan> sequences);
  void AttendFew(const Context& context, AttentionArgs args);
  void Attend(AttentionArgs& args, std::span<const QueryBundle> bundles, int shares);

  Launcher& launcher_;  // Which `memory_` keeps alive.
  KvShape shape_;
  int blocks_;
  CacheView view_;
  DeviceMemory memory_;

  // These belong to the last call, and are kept for their capacity.
  std::vector<CacheSlot> slots_;
  std::vector<int> tables_;
  std::vector<QueryBundle> few_;  // Of sequences with few rows, which blocks may share by span.
  std::vector<QueryBundle> many_;
};

}  // namespace lockstep::cuda
