#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "checkpoint/weight_loader.h"
#include "ops/ops.h"

// What every kind of layer is made of.
namespace lockstep {

// Far above any published model's widths, and low enough that no size derived from them overflows.
inline constexpr int kMaxWidth = 1 << 20;

// What all layers share while one batch runs.
struct Pass {
  Ops& ops;
  std::span<const SequenceSpan> sequences;
  KvCache& cache;
  Matrix angles;  // From Ops::RopeAngles.
};

struct LinearWeights {
  std::unique_ptr<Weight> weight;
  std::optional<Vector> bias;

  int outputs() const { return weight->outputs(); }
  int inputs() const { return weight->inputs(); }
  Projection Into(Matrix out) const { return {weight.get(), bias ? &*bias : nullptr, out, false}; }
  Projection AddTo(Matrix out) const { return {weight.get(), bias ? &*bias : nullptr, out, true}; }
};

inline LinearWeights LoadLinear(WeightLoader& loader, const std::string& module, int outputs,
                                int inputs, bool has_bias) {
  LinearWeights linear{loader.LoadMatrix(module, outputs, inputs, WeightRole::kLayer)};
  if (has_bias) linear.bias = loader.LoadVector(module + ".bias", outputs);
  return linear;
}

struct NormWeights {
  Vector gain;
  float epsilon = 0;
};

inline NormWeights LoadNorm(WeightLoader& loader, const std::string& module, int size,
                            float epsilon) {
  return {loader.LoadVector(module + ".weight", size), epsilon};
}

inline void Normalize(Ops& ops, const NormWeights& norm, Matrix x, Matrix out) {
  ops.RmsNorm(x, norm.gain, norm.epsilon, out);
}

}  // namespace lockstep
