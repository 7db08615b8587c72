#pragma once

#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/weight_loader.h"
#include "ops/ops.h"

// The pieces that every kind of layer is made of.
namespace lockstep {

// This is far above any published model's widths, and low enough that no size derived from them
// overflows.
inline constexpr int kMaxWidth = 1 << 20;

// An empty name stands for the module itself.
inline std::string Submodule(const std::string& module, const std::string& name) {
  return name.empty() ? module : module + "." + name;
}

// Reads the numbers at `indices` of a stored vector of `size`.
std::vector<float> ReadSelected(WeightLoader& loader, const std::string& name, int size,
                                const std::vector<int>& indices);

// Ops::Rotate pairs dimensions that lie `pairs` apart. Scores do not depend on the order of a
// head's dimensions, so queries and keys whose pairs are neighbours are loaded in this order
// instead.
std::vector<int> PairsApart(int heads, int head_dim, int pairs);

struct LinearWeights {
  std::unique_ptr<Weight> weight;
  std::optional<Vector> bias;

  int outputs() const { return weight->outputs(); }
  int inputs() const { return weight->inputs(); }
  Projection Into(Matrix out) const { return {weight.get(), bias ? &*bias : nullptr, out, false}; }
  Projection AddTo(Matrix out) const { return {weight.get(), bias ? &*bias : nullptr, out, true}; }
};

LinearWeights LoadLinear(WeightLoader& loader, const std::string& module, int outputs, int inputs,
                         bool has_bias, WeightRole role = WeightRole::kLayer,
                         const RowRanges& local = {});

// Loads the projection whose output i is output rows[i] of a stored one. `local` indexes that
// order.
LinearWeights LoadLinearRows(WeightLoader& loader, const std::string& module, int outputs,
                             int inputs, bool has_bias, const std::vector<int>& rows,
                             WeightRole role, const RowRanges& local);

// A stored matrix that holds several projections: for each head in turn, its rows of every part.
// They are sorted out while loading, so that no step has to.
struct InterleavedMatrix {
  std::string module;
  int inputs = 0;
  int heads = 0;
  std::vector<int> part_rows;  // How many rows one head has in each part.
  bool has_bias = false;

  // Loads all heads' rows of the first of `parts`, then those of the next. `local` indexes that
  // order.
  LinearWeights Load(WeightLoader& loader, std::initializer_list<int> parts, WeightRole role,
                     const RowRanges& local) const;
};

struct NormOptions {
  float epsilon = 0;
  bool zero_centred = false;  // The checkpoint stores the gain less one.
  bool weighted = true;       // If false, the checkpoint stores nothing, and the gain is 1.
};

struct NormWeights {
  Vector gain;
  float epsilon = 0;
};

NormWeights LoadNorm(WeightLoader& loader, const std::string& module, int size,
                     const NormOptions& options);

// Loads the norm whose gain i is the stored gain order[i].
NormWeights LoadReorderedNorm(WeightLoader& loader, const std::string& module,
                              const std::vector<int>& order, const NormOptions& options);

inline void Normalize(Ops& ops, const NormWeights& norm, Matrix x, Matrix out) {
  ops.RmsNorm(x, norm.gain, norm.epsilon, out);
}

}  // namespace lockstep
