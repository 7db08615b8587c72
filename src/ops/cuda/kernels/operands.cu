// The operands of a product, outside it: activations on their way in, and rows of a table.

#include "ops/cuda/kernels/products.h"
#include "ops/cuda/kernels/weights.cuh"
#include "ops/rounding.h"

namespace lockstep::cuda {
namespace {

using recipe::kBlock;

// A gap after every 16 inputs keeps threads that read whole runs on different banks.
struct NarrowShared {
  float values[kNarrowInputs / 16][17];
};

template <int kRun>
__device__ void NarrowRun(const WeightView& weight, int first_input, std::byte* row) {
  const int run = Thread().x;
  const int index = first_input / kRun + run;
  if (run >= kNarrowInputs / kRun || index >= weight.steps * kStepRuns) return;
  float x[kRun];
#pragma unroll
  for (int i = 0; i < kRun; ++i)
    x[i] = Shared<NarrowShared>().values[run * (kRun / 16) + i / 16][i % 16];

  std::int32_t codes[kRun];
  RunTerms terms{};
  if (weight.format.format == Format::kInt8) {
    terms.scale = RoundToInt8<kRun, true>(x, codes);
  } else if (kRun < kBlock || weight.format.format != Format::kHadamard8) {
    terms.scale = RoundToInt8<kRun, false>(x, codes);
  } else if constexpr (kRun == kBlock) {
    terms.scale = RoundToHadamard8(x, codes);
  }

  constexpr int kStepSlices = kStepRuns * kRun / 16;
  std::byte* const step = row + std::ptrdiff_t{index / kStepRuns} * weight.narrowed_step_bytes();
#pragma unroll
  for (int quad = 0; quad < kRun / 4; ++quad) {
    std::uint32_t word = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      word |= static_cast<std::uint32_t>(codes[4 * quad + i] & 0xFF) << 8 * i;
      terms.sum += codes[4 * quad + i];
    }
    const int slice = index % kStepRuns * (kRun / 16) + quad / 4;
    reinterpret_cast<std::uint32_t*>(step)[quad % 4 * kStepSlices + slice] = word;
  }
  reinterpret_cast<RunTerms*>(step + kStepRuns * kRun)[index % kStepRuns] = terms;
}

__global__ void NarrowRows(const NarrowArgs* args) {
  const int row = Block().x;
  if (row >= args->rows) return;
  const WeightView weight =
      args->by_expert != nullptr ? args->by_expert[args->experts[row]].weight : args->weight;
  const int first = Block().y * kNarrowInputs;
  const int count = min(weight.steps * weight.step_inputs() - first, +kNarrowInputs);
  const float* const x = args->x.Row(row / args->repeats);
  std::byte* const out = args->out + row * args->out_stride;

#pragma unroll 8
  for (int i = Thread().x; i < count; i += kNarrowThreads) {
    const int input = first + i;
    float value = 0;
    if (input < weight.inputs) {
      value =
          __ldg(x + (weight.input_order != nullptr ? __ldg(weight.input_order + input) : input));
    }
    if (weight.integers()) {
      Shared<NarrowShared>().values[i / 16][i % 16] = value;
    } else {
      reinterpret_cast<float*>(out)[input] = weight.narrows ? RoundToBFloat16(value) : value;
    }
  }
  if (!weight.integers()) return;
  __syncthreads();
  if (weight.format.run == kBlock) {
    NarrowRun<kBlock>(weight, first, out);
  } else {
    NarrowRun<kBlock / 2>(weight, first, out);
  }
}

// What a code stands for, before its scale.
__device__ float ValueAt(const WeightView& table, int output, int input) {
  const std::int64_t bit = table.BitOf(output, input);
  const std::uint32_t code =
      __ldg(reinterpret_cast<const std::uint32_t*>(table.codes) + (bit >> 5)) >> (bit & 31);
  const Format format = table.format.format;
  if (format > Format::kFp8) return static_cast<float>(IntegerOf(format, code));
  if (format == Format::kFloat32) return std::bit_cast<float>(code);
  if (format == Format::kBFloat16) return std::bit_cast<float>(code << 16);
  return ptx::WidenHalf(
      static_cast<std::uint16_t>(format == Format::kFp8 ? ShiftE4M3(code << 8) : code));
}

__global__ void Embed(const EmbedArgs* args) {
  const WeightView table = args->table;
  const int row = Block().x;
  const int first = (Block().y * Threads().x + Thread().x) * kBlock;
  if (row >= args->rows || first >= table.inputs) return;
  const int token = ToIndex(args->tokens[row]);
  float values[kBlock];
#pragma unroll 4
  for (int i = 0; i < kBlock; ++i) values[i] = ValueAt(table, token, first + i);
  if (table.format.format >= Format::kFp8) {
    StoredScale scales[2];
    scales[0].Load(table, token, first);
    scales[1].Load(table, token, first + 16);
    Dequantize(table, table.format.format, scales, values);
  }
  float* const out = args->out.Row(row);
  for (int input = first; input < min(first + kBlock, table.inputs); ++input) {
    out[table.input_order != nullptr ? table.input_order[input] : input] = values[input - first];
  }
}

}  // namespace

const Kernel<NarrowArgs> kNarrowRows{"NarrowRows", NarrowRows, sizeof(NarrowShared)};
const Kernel<EmbedArgs> kEmbed{"Embed", Embed};

}  // namespace lockstep::cuda
