#include "models/layer_parts.h"

#include <numeric>

namespace lockstep {

LinearWeights LoadLinear(WeightLoader& loader, const std::string& module, int outputs, int inputs,
                         bool has_bias, WeightRole role, const RowRanges& local) {
  LinearWeights linear{loader.LoadMatrix(module, outputs, inputs, role, local)};
  if (has_bias) linear.bias = loader.LoadVector(module + ".bias", outputs, 0, local);
  return linear;
}

LinearWeights InterleavedMatrix::Load(WeightLoader& loader, std::initializer_list<int> parts,
                                      WeightRole role, const RowRanges& local) const {
  const int period = std::reduce(part_rows.begin(), part_rows.end());
  std::vector<int> rows;
  for (const int part : parts) {
    const int first = std::reduce(part_rows.begin(), part_rows.begin() + part);
    for (int head = 0; head < heads; ++head) {
      for (int i = 0; i < part_rows[part]; ++i) rows.push_back(head * period + first + i);
    }
  }
  LinearWeights linear{loader.LoadRows(module, heads * period, inputs, rows, role, local)};
  if (has_bias) {
    const std::vector<float> stored = loader.ReadFloats(module + ".bias", {heads * period});
    std::vector<float> bias(rows.size());
    for (int i = 0; i < Count(rows); ++i) bias[i] = stored[rows[i]];
    linear.bias = loader.MakeVector(bias, local);
  }
  return linear;
}

NormWeights LoadNorm(WeightLoader& loader, const std::string& module, int size,
                     const NormOptions& options) {
  return {loader.LoadVector(module + ".weight", size, options.zero_centred ? 1 : 0),
          options.epsilon};
}

}  // namespace lockstep
