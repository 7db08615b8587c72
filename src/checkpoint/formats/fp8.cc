#include "checkpoint/formats/parts.h"
#include "checkpoint/formats/transpose.h"

namespace lockstep {

StoredMatrix ClaimFp8(const Module& module) {
  const Tensor weight = module.Claim("weight").Expect({module.outputs, module.inputs});
  // Weights are multiplied by either tensor, despite the "_inv".
  const Tensor scales =
      module.Claim(module.Has("weight_scale_inv") ? "weight_scale_inv" : "weight_scale");
  return InPlace(ScaledOutline(module, CodeType::kE4M3, scales), weight, scales);
}

StoredMatrix ClaimTransposedFp8(const Module& module) {
  const Tensor weight = module.Claim("weight").Expect({module.inputs, module.outputs});
  // ModelOpt writes one scale, or one for each output. Blocks would leave their orientation open.
  const Tensor scales = module.Claim("weight_scale");
  if (!scales.shape().empty() && scales.shape() != Shape{1}) scales.Expect({module.outputs});
  const HostMatrix outline = ScaledOutline(module, CodeType::kE4M3, scales);
  return {outline, [=](const MatrixConsumer& consume) {
            const auto codes = Transpose<1>(weight.bytes(), outline.inputs);
            consume(Filled(outline, {codes.get(), scales.bytes().data()}));
            Release({weight, scales});
          }};
}

StoredMatrix ClaimTransposedFp8Blocks(const Module& module) {
  const Tensor weight = module.Claim("weight").Expect({module.inputs, module.outputs});
  const Tensor scales = module.Claim("weight_scale_inv");
  const HostMatrix outline = TransposedBlocksOutline(module, scales);
  return {outline, [=](const MatrixConsumer& consume) {
            const auto codes = Transpose<1>(weight.bytes(), outline.inputs);
            const auto by_output = Transpose(scales.bytes(), scales.shape().front(),
                                             static_cast<int>(SizeOf(scales.FloatType())));
            consume(Filled(outline, {codes.get(), by_output.get()}));
            Release({weight, scales});
          }};
}

}  // namespace lockstep
