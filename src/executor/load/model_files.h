#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "draft/neural/drafter_checkpoint.h"
#include "executor/executor.h"
#include "executor/load/device.h"
#include "executor/load/load_plan.h"
#include "models/registry.h"
#include "parallel/shard.h"

namespace lockstep {

// A checkpoint, and the drafter that goes with it, before any weight is read. Every method throws
// ConfigError.
class ModelFiles {
 public:
  // Checks `options`, and that the model can be divided among `ranks`. Borrows `checkpoint`.
  ModelFiles(const Checkpoint& checkpoint, const ExecutorOptions& options, int ranks);
  ModelFiles(const ModelFiles&) = delete;
  ModelFiles& operator=(const ModelFiles&) = delete;

  const TargetCheckpoint& target() const { return target_; }

  // Checks every name and shape, so that a wrong one is found at once rather than after minutes of
  // reading. The plan suits each of `shards`, and those of all other `ranks`, which get the same.
  LoadPlan Plan(const Device& device, std::span<const Shard> shards, const RankGroup& ranks);

  // After Plan: the drafter that it has room for, and the target's weights on the last of `shards`.
  std::optional<DrafterCheckpoint>& drafter() { return drafter_; }
  const WeightSizes& weights() const { return weights_; }
  // After Plan, their limits on a batch are set.
  const ExecutorOptions& options() const { return options_; }

 private:
  struct Outline {
    Model model;  // Its weights have shapes and no contents.
    MemoryNeeds needs;
  };

  Outline EstimateMemory(const Ops& ops, const Shard& shard, DType kv_dtype, int block_size);
  std::vector<MemoryNeeds> NeedsWithDrafter(const Ops& ops, std::span<const Outline> outlines);
  void AddDrafter(const MemoryNeeds& needs, MemoryPlan memory, LoadPlan& plan) const;

  ExecutorOptions options_;
  Architecture architecture_;
  std::unique_ptr<TensorSource> tensors_;
  TargetCheckpoint target_;
  std::optional<DrafterCheckpoint> drafter_;
  WeightSizes weights_;
};

}  // namespace lockstep
