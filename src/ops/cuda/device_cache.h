#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ops/cuda/kernels/indexer.h"
#include "ops/cuda/kernels/kv_layout.h"
#include "ops/cuda/launcher.h"
#include "ops/ops.h"

namespace lockstep::cuda {

// What a plan has staged for its kernels. Staged values last until the launcher's step ends.
template <typename Value>
class Staged {
 public:
  // Calls `stage` unless the last call was in this step and had the same `sight`.
  template <typename Stage>
  const Value& Get(const Launcher& launcher, const Sight& sight, const Stage& stage) {
    const std::int64_t step = launcher.counts().eager_steps + launcher.counts().replayed_steps;
    if (step != step_ || sight != sight_) {
      value_ = stage();
      step_ = step;
      sight_ = sight;
    }
    return value_;
  }

 private:
  Value value_{};
  std::int64_t step_ = -1;
  Sight sight_{};
};

// The first layer to use a plan lays out its rows, block tables and work. The others reuse them.
struct DevicePlan : AttentionPlan {
  using AttentionPlan::AttentionPlan;

  Staged<const CacheSlot*> slots;
  Staged<IndexArgs> index_rows;
};

// A KV cache on the device. Each kind of attention kernel has a subclass.
class DeviceCache : public KvCache {
 public:
  // Block b starts at byte b * `block_bytes` of `memory`.
  struct Pool {
    DeviceMemory memory;
    int blocks;
    std::int64_t block_bytes;
  };

  // Implements Ops::CreateKvCaches. No tensor core takes float32, so a cache of that type has the
  // portable kernels in every arithmetic.
  static KvCaches CreateAll(const Context& context, std::span<const KvShape> shapes, int blocks);

  DeviceCache(Launcher& launcher, const KvShape& shape, Pool pool);

  const KvShape& shape() const { return shape_; }

  // Returns all that says where an indexer's keys and the plan's rows are.
  IndexArgs IndexArgsFor(AttentionPlan& plan, const IndexerSpec& spec);

  // These keep the contracts of their namesakes in Ops. `ops` runs any steps that are not fused.
  virtual void StoreKv(Ops& ops, Matrix k, Matrix v, AttentionPlan& plan,
                       const AttentionSpec& spec) = 0;
  virtual void Attention(Ops& ops, const Context& context, Matrix q, Matrix k, Matrix v,
                         AttentionPlan& plan, const AttentionSpec& spec, Matrix out) = 0;

 protected:
  // The block of position p of sequence i is blocks[origins[i] + p / block_size]. If keys are
  // chosen, a row may be a sequence by itself, which starts at its place (ops/key_choice.h).
  struct Tables {
    const int* blocks;
    std::vector<SequenceSpan> sequences;
    std::vector<int> origins;
    const int* skipped;  // For each row, if keys are chosen.
  };

  Launcher& launcher() const { return launcher_; }
  std::int64_t layer_bytes() const;
  CacheView Layer(int layer) const;
  int CheckedBlock(BlockId block) const;
  Sight SightOf(Matrix q, const AttentionSpec& spec) const;

  // Returns where each row's key and value go.
  const CacheSlot* Slots(AttentionPlan& plan) const;
  // Leaves out the blocks that no row sees.
  Tables StageTables(std::span<const SequenceSpan> sequences, const Sight& sight);
  void PoisonIndex(BlockId block, int first_slot);

 private:
  IndexView IndexLayer(int layer) const;
  std::span<const BlockId> BlocksOf(const SequenceSpan& sequence, int first_position) const;

  Launcher& launcher_;  // Which the pool's memory keeps alive.
  KvShape shape_;
  Pool pool_;
  CacheView view_;
  std::vector<BlockId> tables_;  // Kept for its capacity.
};

}  // namespace lockstep::cuda
