#include <algorithm>
#include <vector>

#include <fmt/core.h>

#include "checkpoint/formats/formats.h"

namespace lockstep {
namespace {

using Part = StoredExpert::Part;

Part ClaimSeparate(const Module& module, const ExpertsSpec& spec) {
  Part part{ClaimAnyFormat(module)};
  if (spec.has_bias) part.bias = module.Claim("bias").Expect({module.outputs}).Floats();
  return part;
}

// Here `module.name` is the name of a tensor, or the stem of several.
StoredMatrix ClaimSlice(const Module& module, const ExpertsSpec& spec, int index) {
  if (module.table.Find(module.name + "_blocks") || module.table.Find(module.name + "_scales")) {
    return ClaimMxfp4Slice(module, spec.count, index);
  }
  const int outputs = module.outputs;
  const int inputs = module.inputs;
  const Tensor all = module.table.Claim(module.name);
  if (spec.fusion == ExpertFusion::kInterleaved) {
    return TransposedFloatMatrix(all.Expect({spec.count, inputs, outputs}).Slice(index), outputs,
                                 inputs);
  }
  return FloatMatrix(all.Expect({spec.count, outputs, inputs}).Slice(index), outputs, inputs);
}

Part ClaimFused(const Module& module, const ExpertsSpec& spec, int index) {
  Part part{ClaimSlice(module, spec, index)};
  if (spec.has_bias) {
    const Tensor all = module.table.Claim(module.name + "_bias");
    part.bias = all.Expect({spec.count, module.outputs}).Slice(index).Floats();
  }
  return part;
}

// Half 0 is the gate, and half 1 the up.
Part SelectHalf(const Part& both, const ExpertsSpec& spec, int half) {
  std::vector<int> rows(spec.width);
  for (int i = 0; i < spec.width; ++i) {
    rows[i] = spec.fusion == ExpertFusion::kInterleaved ? 2 * i + half : half * spec.width + i;
  }
  Part part{SelectRows(both.matrix, rows)};
  if (!both.bias) return part;
  part.bias = [read = both.bias, rows] {
    const std::vector<float> all = read();
    std::vector<float> selected(rows.size());
    std::ranges::transform(rows, selected.begin(), [&](int row) { return all[row]; });
    return selected;
  };
  return part;
}

}  // namespace

StoredExpert ClaimAnyExpert(TensorTable& table, const QuantizationConfig& quantization,
                            const std::string& experts, const ExpertsSpec& spec, int index) {
  const auto module = [&](const std::string& name, int outputs, int inputs) {
    return Module{table, quantization, fmt::format("{}.{}", experts, name), outputs, inputs};
  };
  if (table.ContainsPrefix(experts + ".gate_up_proj")) {
    const Part both = ClaimFused(module("gate_up_proj", 2 * spec.width, spec.hidden), spec, index);
    return {SelectHalf(both, spec, 0), SelectHalf(both, spec, 1),
            ClaimFused(module("down_proj", spec.hidden, spec.width), spec, index)};
  }
  const std::string at = fmt::format("{}.", index);
  return {ClaimSeparate(module(at + "gate_proj", spec.width, spec.hidden), spec),
          ClaimSeparate(module(at + "up_proj", spec.width, spec.hidden), spec),
          ClaimSeparate(module(at + "down_proj", spec.hidden, spec.width), spec)};
}

}  // namespace lockstep
