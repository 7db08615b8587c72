#pragma once

#include <optional>

#include "ops/key_choice.h"
#include "ops/kv_cache.h"
#include "ops/tensor.h"

namespace lockstep {

class Ops;

// What happens to queries, keys or values before attention, in this order. Each step is optional,
// and gives the bits of the operation that it names.
struct HeadTransform {
  const Vector* gain = nullptr;  // Ops::RmsNorm of each head.
  float epsilon = 0;
  std::optional<Matrix> angles;     // Ops::Rotate.
  const Vector* factors = nullptr;  // Ops::Scale.
};

struct AttentionSpec {
  int layer = 0;  // The index among the layers of the cache.
  float scale = 1;
  // If set, a query sees only this many keys, its own included. Blocks wholly before the window of
  // a sequence's first row are not touched, and may be BlockId{-1}.
  std::optional<int> window;
  // Optional. For each query head, one more score in the softmax: unscaled, and with no value.
  const Vector* sinks = nullptr;
  // Earlier slots are never read, and no row may come before it.
  int first_position = 0;
  // If false, a query also sees the later rows of its span. The window counts back from its own.
  bool causal = true;
  // If set, it is from Ops::ChooseKeys for the same rows and cache, and a row sees only the keys
  // that it names (ops/key_choice.h). That excludes a window, and needs `causal`.
  std::optional<Matrix> chosen;

  HeadTransform query;
  HeadTransform key;
  HeadTransform value;
  // These two are optional, and apply to the result in this order.
  const Vector* result_factors = nullptr;  // Ops::Scale.
  std::optional<Matrix> gate;              // Ops::SigmoidGate.

  KeyChoice ChoiceIn(const KvShape& shape) const {
    return {chosen ? chosen->cols : 0, shape.index.pool, first_position};
  }
};

// An indexer scores the keys of a small cache of its own, to choose those that attention reads.
struct IndexerSpec {
  int layer = 0;           // The index among the cache's indexers.
  int first_position = 0;  // As in AttentionSpec. Groups of positions are counted from it.
  HeadTransform query;
  // If positions are pooled, this applies to the mean of a group's keys, with the angles in the row
  // of the group's last position.
  HeadTransform key;
};

// These run the steps around attention one operation at a time, in place, for a device that does
// not fuse them.
void TransformHeads(Ops& ops, const HeadTransform& transform, int head_dim, Matrix x);
void TransformResult(Ops& ops, const AttentionSpec& spec, Matrix result);

}  // namespace lockstep
