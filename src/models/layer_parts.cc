#include "models/layer_parts.h"

#include <numeric>

namespace lockstep {
std::vector<float> ReadSelected(WeightLoader& loader, const std::string& name, int size,
                                const std::vector<int>& indices) {
  const std::vector<float> stored = loader.ReadFloats(name, {size});
  std::vector<float> selected(indices.size());
  for (int i = 0; i < Count(indices); ++i) selected[i] = stored[indices[i]];
  return selected;
}

std::vector<int> PairsApart(int heads, int head_dim, int pairs) {
  std::vector<int> rows;
  for (int head = 0; head < heads; ++head) {
    for (int i = 0; i < head_dim; ++i) {
      rows.push_back(head * head_dim + (i < 2 * pairs ? i % pairs * 2 + i / pairs : i));
    }
  }
  return rows;
}

LinearWeights LoadLinear(WeightLoader& loader, const std::string& module, int outputs, int inputs,
                         bool has_bias, WeightRole role, const RowRanges& local) {
  LinearWeights linear{loader.LoadMatrix(module, outputs, inputs, role, local)};
  if (has_bias) linear.bias = loader.LoadVector(module + ".bias", outputs, 0, local);
  return linear;
}

LinearWeights LoadLinearRows(WeightLoader& loader, const std::string& module, int outputs,
                             int inputs, bool has_bias, const std::vector<int>& rows,
                             WeightRole role, const RowRanges& local) {
  LinearWeights linear{loader.LoadRows(module, outputs, inputs, rows, role, local)};
  if (has_bias) {
    linear.bias = loader.MakeVector(ReadSelected(loader, module + ".bias", outputs, rows), local);
  }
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
  return LoadLinearRows(loader, module, heads * period, inputs, has_bias, rows, role, local);
}

NormWeights LoadNorm(WeightLoader& loader, const std::string& module, int size,
                     const NormOptions& options) {
  if (!options.weighted) return {loader.MakeVector(std::vector(size, 1.0F)), options.epsilon};
  return {loader.LoadVector(module + ".weight", size, options.zero_centred ? 1 : 0),
          options.epsilon};
}

NormWeights LoadReorderedNorm(WeightLoader& loader, const std::string& module,
                              const std::vector<int>& order, const NormOptions& options) {
  if (!options.weighted) return LoadNorm(loader, module, Count(order), options);
  std::vector<float> gains = ReadSelected(loader, module + ".weight", Count(order), order);
  for (float& gain : gains) gain += options.zero_centred ? 1 : 0;
  return {loader.MakeVector(gains), options.epsilon};
}

}  // namespace lockstep
