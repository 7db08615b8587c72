// NVFP4 and MXFP4, which differ only in their scales.

#include <cmath>

#include <fmt/core.h>

#include "checkpoint/formats/parts.h"
#include "checkpoint/formats/transpose.h"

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

}  // namespace

float ReadGlobalScale(const Tensor& tensor) {
  if (!tensor.shape().empty()) tensor.Expect({1});
  const float scale = tensor.Floats()().front();
  if (!std::isnormal(scale) || scale < 0) {
    tensor.Refuse(fmt::format("holds {}, which is not a scale. {}", scale, kDamageRemedy));
  }
  return scale;
}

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

StoredMatrix ClaimMxfp4Blocks(const Module& module) {
  const Tensor blocks = module.Claim("blocks");
  const Tensor scales = module.Claim("scales");
  const int groups = CountGroups(module, blocks, kMxfp4);
  blocks.Expect({"U8"}, {module.outputs, groups, kMxfp4.group_inputs / 2});
  scales.Expect({"U8"}, {module.outputs, groups});
  return InPlace({.outputs = module.outputs, .inputs = module.inputs, .encoding = kMxfp4}, blocks,
                 scales);
}

// ModelOpt packs two inputs into each byte as usual, and then transposes the bytes.
StoredMatrix ClaimTransposedNvfp4(const Module& module) {
  HostMatrix outline{.outputs = module.outputs, .inputs = module.inputs, .encoding = kNvfp4};
  outline.encoding->global_scale = ReadGlobalScale(module.Claim("weight_scale_2"));
  const Tensor codes = module.Claim("weight").Expect({module.inputs / 2, module.outputs});
  const int groups = CountGroups(module, codes, kNvfp4);
  const Tensor scales = module.Claim("weight_scale").Expect({"F8_E4M3"}, {groups, module.outputs});
  return {outline, [=](const MatrixConsumer& consume) {
            const auto codes_by_output = Transpose<1>(codes.bytes(), outline.inputs / 2);
            const auto scales_by_output = Transpose<1>(scales.bytes(), groups);
            Release({codes, scales});
            consume(Filled(outline, {codes_by_output.get(), scales_by_output.get()}));
          }};
}

}  // namespace lockstep
