#include "checkpoint/formats/formats.h"
#include "checkpoint/formats/transpose.h"

namespace lockstep {

StoredMatrix FloatMatrix(const Tensor& weight, int outputs, int inputs) {
  const DType dtype = weight.FloatType();
  return {{nullptr, dtype, outputs, inputs}, [=](const MatrixConsumer& consume) {
            consume({weight.bytes().data(), dtype, outputs, inputs});
            weight.Release();
          }};
}

StoredMatrix TransposedFloatMatrix(const Tensor& weight, int outputs, int inputs) {
  const DType dtype = weight.FloatType();
  return {{nullptr, dtype, outputs, inputs}, [=](const MatrixConsumer& consume) {
            const auto data = Transpose(weight.bytes(), inputs, SizeOf(dtype));
            weight.Release();
            consume({data.get(), dtype, outputs, inputs});
          }};
}

}  // namespace lockstep
