// NVFP4 and MXFP4, which differ only in their scales.

#include <cmath>

#include <fmt/core.h>

#include "checkpoint/formats/parts.h"

namespace lockstep {
namespace {

int CountGroups(const Module& module, const Tensor& codes, const Encoding& encoding) {
  if (module.inputs % encoding.group_inputs != 0) {
    codes.Refuse(fmt::format("cannot hold {} inputs in groups of {}. {}", module.inputs,
                             encoding.group_inputs, kMismatchRemedy));
  }
  return module.inputs / encoding.group_inputs;
}

StoredMatrix ClaimFp4(const Module& module, const char* codes_name, const Encoding& encoding) {
  const Tensor codes = module.Claim(codes_name).Expect({"U8"}, {module.outputs, module.inputs / 2});
  const Tensor scales = module.Claim("weight_scale")
                            .Expect({encoding.scale_type == ScaleType::kE4M3 ? "F8_E4M3" : "U8"},
                                    {module.outputs, CountGroups(module, codes, encoding)});
  return InPlace({.outputs = module.outputs, .inputs = module.inputs, .encoding = encoding}, codes,
                 scales);
}

float ReadGlobalScale(const Tensor& tensor) {
  if (!tensor.shape().empty()) tensor.Expect({1});
  const float scale = tensor.Floats()().front();
  if (!std::isnormal(scale) || scale < 0) {
    tensor.Refuse(fmt::format("holds {}, which is not a scale. {}", scale, kDamageRemedy));
  }
  return scale;
}

}  // namespace

StoredMatrix ClaimModelOptNvfp4(const Module& module) {
  Encoding encoding = kNvfp4;
  encoding.global_scale = ReadGlobalScale(module.Claim("weight_scale_2"));
  return ClaimFp4(module, "weight", encoding);
}

StoredMatrix ClaimPackedFp4(const Module& module) {
  if (module.Claim("weight_scale").type() == "U8") return ClaimFp4(module, "weight_packed", kMxfp4);
  Encoding encoding = kNvfp4;
  encoding.global_scale = 1 / ReadGlobalScale(module.Claim("weight_global_scale"));
  return ClaimFp4(module, "weight_packed", encoding);
}

StoredMatrix ClaimMxfp4Slice(const Module& module, int slices, int index) {
  const Tensor blocks = module.table.Claim(module.name + "_blocks");
  const Tensor scales = module.table.Claim(module.name + "_scales");
  const int groups = CountGroups(module, blocks, kMxfp4);
  blocks.Expect({"U8"}, {slices, module.outputs, groups, kMxfp4.group_inputs / 2});
  scales.Expect({"U8"}, {slices, module.outputs, groups});
  return InPlace({.outputs = module.outputs, .inputs = module.inputs, .encoding = kMxfp4},
                 blocks.Slice(index), scales.Slice(index));
}

}  // namespace lockstep
