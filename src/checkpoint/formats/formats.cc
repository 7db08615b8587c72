#include "checkpoint/formats/formats.h"

namespace lockstep {

StoredMatrix ClaimAnyFormat(const Module& module) {
  return FloatMatrix(module.Claim("weight").Expect({module.outputs, module.inputs}), module.outputs,
                     module.inputs);
}

}  // namespace lockstep
