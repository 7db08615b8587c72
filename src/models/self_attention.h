#pragma once

#include <cstdint>
#include <optional>

#include "models/indexer.h"
#include "models/mixer.h"

// Grouped-query attention as it runs. models/attention.h describes and loads it.
namespace lockstep {

// Applies a checkpoint's scales for an FP8 cache, which then holds k / k_scale and v / v_scale.
// Each vector has a factor for every column of this rank's heads.
struct CacheScaling {
  CacheScales scales;  // Of all heads.
  Vector key;          // 1 / k_scale
  Vector value;        // 1 / v_scale, times the options' value_scale.
  Vector query;        // k_scale, which restores the scores.
  Vector result;       // v_scale, which restores the weighted sum of the values.
};

// How the queries, the keys or the values are made.
struct HeadWeights {
  LinearWeights projection;  // It has this rank's heads.
  std::optional<NormWeights> norm;
  // If set, the norm takes the heads of all ranks as one vector, which they hold in these parts.
  std::optional<Split> across;

  // The columns that hold a row of them while it is made.
  int width() const { return across ? across->total() : projection.outputs(); }
  Matrix LocalColumns(Matrix room) const { return across ? across->LocalColumns(room) : room; }
};

struct SelfAttention final : Mixer {
  std::int64_t ScratchWidth() const override;
  void Mix(const ForwardContext& context, Matrix h, Scratch scratch, Matrix out) const override;
  void Store(const ForwardContext& context, Matrix h, Scratch scratch) const override;

  HeadWeights query;
  HeadWeights key;    // This and the next are empty if it borrows a cache.
  HeadWeights value;  // Without a weight, it takes the result of the keys' projection.
  std::optional<LinearWeights> gate;
  Elementwise gate_function;
  std::optional<Vector> sinks;
  std::optional<CacheScaling> scaling;
  std::optional<Indexer> indexer;
  const KvClaim* borrowed = nullptr;  // The cache that it reads, if it has no claim of its own.
  std::optional<int> window;
  float scale = 1;
  bool causal = true;
};

}  // namespace lockstep
