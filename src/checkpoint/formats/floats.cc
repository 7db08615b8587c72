#include "checkpoint/formats/formats.h"
#include "checkpoint/formats/transpose.h"

namespace lockstep {

StoredMatrix ClaimFloatMatrix(const Module& module) {
  return FloatMatrixOf(module.Claim("weight"), module.outputs, module.inputs);
}

StoredMatrix FloatMatrixOf(const Tensor& weight, int outputs, int inputs) {
  const DType dtype = weight.Expect({outputs, inputs}).FloatType();
  return {{nullptr, dtype, outputs, inputs}, [=](const MatrixConsumer& consume) {
            consume({weight.bytes().data(), dtype, outputs, inputs});
            weight.Release();
          }};
}

StoredMatrix ClaimTransposedFloats(const Module& module) {
  const int outputs = module.outputs;
  const int inputs = module.inputs;
  const Tensor weight = module.Claim("weight").Expect({inputs, outputs});
  const DType dtype = weight.FloatType();
  return {{nullptr, dtype, outputs, inputs}, [=](const MatrixConsumer& consume) {
            const auto data = Transpose(weight.bytes(), inputs, SizeOf(dtype));
            weight.Release();
            consume({data.get(), dtype, outputs, inputs});
          }};
}

}  // namespace lockstep
