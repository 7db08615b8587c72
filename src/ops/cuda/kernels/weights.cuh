#pragma once

#include "ops/cuda/kernels/device.cuh"
#include "ops/cuda/kernels/weights.h"
#include "ops/hadamard.h"

// How kernels read a weight.
namespace lockstep::cuda {

// A group's scale and zero point, as loaded. Decoding them later leaves time for the loads.
struct StoredScale {
  std::uint32_t word = 0;
  int shift = 0;
  int zero_point = 0;

  __device__ void Load(const WeightView& weight, int output, int input) {
    const std::int64_t index = weight.GroupIndex(output, input);
    const std::int64_t byte = index * SizeOf(weight.format.scale_type);
    word = __ldg(reinterpret_cast<const std::uint32_t*>(weight.scales) + (byte >> 2));
    shift = static_cast<int>(byte & 3) * 8;
    zero_point = weight.zero_points != nullptr ? __ldg(weight.zero_points + index) : 0;
  }

  __device__ float Value(const WeightView& weight) const {
    const auto& format = weight.format;
    const float scale = format.scale_type == ScaleType::kFloat16
                            ? ptx::WidenHalf(static_cast<std::uint16_t>(word >> shift))
                            : recipe::ScaleValue(format.scale_type, word >> shift);
    return scale * format.scale_factor;
  }
};

// The integer in the low bits of `code`, before its zero point.
__device__ inline int IntegerOf(Format format, std::uint32_t code) {
  if (BitsOf(format) == 8) return static_cast<std::int8_t>(code);
  if (format == Format::kInt4) return static_cast<int>(code & 15) - 8;
  const int magnitude = static_cast<int>(0xC8643210 >> (code & 7) * 4 & 15);
  return (code & 8) != 0 ? -magnitude : magnitude;
}

// Turns the numbers that 32 codes stand for into weights. Each half of them has a scale.
__device__ inline void Dequantize(const WeightView& weight, Format format,
                                  const StoredScale (&scales)[2], float (&values)[recipe::kBlock]) {
  const bool transformed = format == Format::kHadamard8;
  if (transformed) Hadamard(values);
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float scale = scales[half].Value(weight) * (transformed ? kHadamardShare : 1);
    const auto zero_point = static_cast<float>(scales[half].zero_point);
#pragma unroll
    for (int i = 16 * half; i < 16 * (half + 1); ++i) values[i] = (values[i] - zero_point) * scale;
  }
}

}  // namespace lockstep::cuda
