#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include <fmt/core.h>

#include "checkpoint/formats/formats.h"

namespace lockstep {
namespace {

using Part = StoredExpert::Part;

// The two customary sets of names for an expert's gate, up and down.
constexpr std::array kNamedParts{"gate_proj", "up_proj", "down_proj"};
constexpr std::array kNumberedParts{"w1", "w3", "w2"};

// Qwen3-VL stores its fused experts with the inputs first, and transformers saves them either way.
// The two tensors cannot both be square, so their shapes tell.
bool HasInputsFirst(const Module& module, const ExpertsSpec& spec) {
  const std::string experts = module.name.substr(0, module.name.rfind('.'));
  const auto has = [&](const char* name, int inputs, int outputs) {
    const std::optional<Tensor> tensor = module.table.Find(experts + name);
    return tensor && tensor->shape() == Shape{spec.count, inputs, outputs};
  };
  return has(".gate_up_proj", spec.hidden, 2 * spec.width) &&
         has(".down_proj", spec.width, spec.hidden);
}

StoredMatrix ClaimExpertMatrix(const Module& module, const ExpertsSpec& spec) {
  if (!module.stack) return ClaimAnyFormat(module);
  const bool interleaved = spec.fusion == ExpertFusion::kInterleaved;
  if (module.Has("blocks") || (interleaved && module.Has("scales")))
    return ClaimMxfp4Blocks(module);
  // Only a matrix that keeps transformers' name also keeps its orientation there.
  const bool transposed =
      interleaved ? module.table.Find(module.name).has_value() : HasInputsFirst(module, spec);
  if (!transposed) return ClaimAnyFormat(module);
  const std::string type = module.Claim("weight").type();
  if (type == "F8_E4M3") {
    return !interleaved && module.Has("weight_scale_inv") ? ClaimTransposedFp8Blocks(module)
                                                          : ClaimTransposedFp8(module);
  }
  return type == "U8" ? ClaimTransposedNvfp4(module) : ClaimTransposedFloats(module);
}

Part ClaimPart(const Module& module, const ExpertsSpec& spec) {
  Part part{ClaimExpertMatrix(module, spec)};
  if (spec.has_bias) part.bias = module.Claim("bias").Expect({module.outputs}).Floats();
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
  std::optional<Module::Stack> stack;
  if (table.ContainsPrefix(experts + (spec.gated ? ".gate_up_proj" : ".up_proj"))) {
    stack = Module::Stack{spec.count, index};
  }
  const std::string prefix = stack ? experts + "." : fmt::format("{}.{}.", experts, index);
  const auto claim = [&](const char* name, int outputs, int inputs) {
    return ClaimPart({table, quantization, prefix + name, outputs, inputs, stack}, spec);
  };
  if (!spec.gated || !table.ContainsPrefix(prefix + "gate_up_proj")) {
    const auto& [gate, up, down] =
        table.ContainsPrefix(prefix + "w") ? kNumberedParts : kNamedParts;
    return {spec.gated ? claim(gate, spec.width, spec.hidden) : Part{},
            claim(up, spec.width, spec.hidden), claim(down, spec.hidden, spec.width)};
  }
  const Part both = claim("gate_up_proj", 2 * spec.width, spec.hidden);
  return {SelectHalf(both, spec, 0), SelectHalf(both, spec, 1),
          claim("down_proj", spec.hidden, spec.width)};
}

}  // namespace lockstep
