#include "checkpoint/formats/formats.h"

#include <algorithm>
#include <vector>

namespace lockstep {
namespace {

// Some writers give every module a bias, of zeros where the model has none.
void ClaimIdleBias(const Module& module) {
  if (module.stack) return;
  const std::optional<Tensor> bias = module.table.Find(module.NameOf("bias"));
  if (bias && std::ranges::all_of(bias->Floats()(), [](float value) { return value == 0; })) {
    module.Claim("bias").Expect({module.outputs});
  }
}

}  // namespace

bool HasAnyFormat(const TensorTable& table, const std::string& module) {
  return table.Find(module + ".weight") || table.Find(module + ".weight_packed") ||
         table.Find(module + ".qweight");
}

StoredMatrix ClaimAnyFormat(const Module& module) {
  ClaimIdleBias(module);
  if (module.Has("qweight") || module.Has("qzeros")) {
    // The two have the same names. AWQ has a row for each input, and GPTQ packs several in one.
    const Shape shape = module.Claim("qweight").shape();
    const bool awq = shape.size() == 2 && shape[0] == module.inputs;
    return awq ? ClaimAwq(module) : ClaimGptq(module);
  }
  if (module.Has("weight_packed")) {
    return module.Claim("weight_packed").type() == "U8" ? ClaimPackedFp4(module)
                                                        : ClaimPackedIntegers(module);
  }
  const Tensor weight = module.Claim("weight");
  weight.Expect({"BF16", "F16", "F32", "F8_E4M3", "I8", "U8"}, weight.shape());
  if (weight.type() == "F8_E4M3") return ClaimFp8(module);
  if (weight.type() == "I8") return ClaimInt8(module);
  if (weight.type() == "U8") return ClaimModelOptNvfp4(module);
  return ClaimFloatMatrix(module);
}

}  // namespace lockstep
