#include "checkpoint/formats/parts.h"

namespace lockstep {

StoredMatrix ClaimFp8(const Module& module) {
  const Tensor weight = module.Claim("weight").Expect({module.outputs, module.inputs});
  // Weights are multiplied by either tensor, despite the "_inv".
  const Tensor scales =
      module.Claim(module.Has("weight_scale_inv") ? "weight_scale_inv" : "weight_scale");
  return InPlace(ScaledOutline(module, CodeType::kE4M3, scales), weight, scales);
}

}  // namespace lockstep
