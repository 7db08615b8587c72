// The operands of a product on float tensor cores, outside it: activations on their way in, and
// rows of a table.

#include "ops/cuda/kernels/mma_products.h"
#include "ops/cuda/kernels/weights.cuh"

namespace lockstep::cuda {
namespace {

__global__ void MakeOperand(const OperandArgs* args) {
  OperandArgs a = *args;
  const int row = Block().x;
  if (row >= a.rows) return;
  if (a.by_expert != nullptr) {
    const MmaWeightView& weight = a.by_expert[a.experts[row]].weight;
    a.input_order = weight.input_order;
    a.inputs = weight.inputs;
  }
  // All loads come before the first store, so that they overlap.
  constexpr int kEach = kNarrowInputs / kNarrowThreads;
  const int first = Block().y * kNarrowInputs + Thread().x;
  float values[kEach];
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const int input = min(first + i * kNarrowThreads, a.inputs - 1);
    values[i] =
        a.x.Load(row / a.repeats, a.input_order != nullptr ? __ldg(a.input_order + input) : input);
  }
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const int input = first + i * kNarrowThreads;
    if (input < a.inputs) a.out.Store(row, input, values[i]);
  }
}

// The bits of `chunk` from `bit` to the end of its word.
__device__ std::uint32_t BitsFrom(const std::uint8_t* chunk, int bit) {
  return __ldg(reinterpret_cast<const std::uint32_t*>(chunk) + bit / 32) >> bit % 32;
}

// The bits of the 16-bit float that a product would multiply.
__device__ std::uint16_t WeightAt(const MmaWeightView& table, DType dtype, int output, int input) {
  const std::uint8_t* const chunk = table.data + table.ChunkStart(output, input);
  const std::uint32_t code = BitsFrom(chunk, table.BitOf(output, input));
  if (table.method == MmaMethod::kPlain) return static_cast<std::uint16_t>(code);

  const recipe::WeightFormat& format = table.format;
  const int group = table.GroupIndex(output, input);
  const std::uint32_t scale =
      BitsFrom(chunk + CodeBytesOf(table.method), 8 * SizeOf(format.scale_type) * group);
  const int zero_point =
      format.has_zero_points ? static_cast<std::int8_t>(chunk[table.zero_points_start + group]) : 0;
  const int integer = format.format == Format::kInt8 ? static_cast<int>(code & 0xFF) - 128
                                                     : IntegerOf(format.format, code);
  const float value = format.format == Format::kFp8
                          ? recipe::ShiftedE4M3(static_cast<std::uint8_t>(code))
                          : static_cast<float>(integer - zero_point);
  const float weight = value * (recipe::ScaleValue(format.scale_type, scale) * format.scale_factor);
  return dtype == DType::kFloat16 ? FloatToFloat16(weight) : FloatToBFloat16(weight);
}

__global__ void EmbedRounded(const MmaEmbedArgs* args) {
  const MmaEmbedArgs a = *args;
  const int row = Block().x;
  const int input = Block().y * Threads().x + Thread().x;
  if (row >= a.rows || input >= a.table.inputs) return;
  const std::uint16_t bits = WeightAt(a.table, a.dtype, ToIndex(a.tokens[row]), input);
  a.out.Row(row)[a.table.input_order != nullptr ? a.table.input_order[input] : input] =
      a.dtype == DType::kFloat16 ? Float16ToFloat(bits) : BFloat16ToFloat(bits);
}

}  // namespace

const Kernel<OperandArgs> kMakeOperand{"MakeOperand", MakeOperand};
const Kernel<MmaEmbedArgs> kEmbedRounded{"EmbedRounded", EmbedRounded};

}  // namespace lockstep::cuda
