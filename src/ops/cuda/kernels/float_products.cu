// The recipes for floats and FP8. Each sum is one chain of fma, so a lane takes whole outputs.

#include "ops/cuda/kernels/products.cuh"

namespace lockstep::cuda {
namespace {

using recipe::kBlock;

constexpr int kManyWarpRows = 16;  // What a warp takes in the kernels for many rows.

template <Method kOwnMethod, Format kFormat, int kTiles, int kWarpRows>
class FloatRecipe {
 public:
  static constexpr Method kMethod = kOwnMethod;
  static constexpr int kRows = kWarpRows;
  static constexpr int kOutputs = kTiles * kWarp;
  static constexpr int kResidentBlocks =
      kTiles == 1 && kFormat > Format::kFloat32&& kFormat < Format::kFp8 ? 2 : 1;
  static constexpr int kQuads = kBlock / 4;

  // A step's activations, which every lane reads.
  struct Stage {
    float4 x[kRows * kQuads];
  };

  __device__ void SumSpan(const SpanWork& work, Stage& stage) {
    constexpr int kSpanSteps = recipe::kSpan / kBlock;
    const WeightView& weight = work.weight;
    const int lane = Thread().x;
    const int first = work.span * kSpanSteps;
    const int end = min(first + kSpanSteps, weight.steps);
    const float4* rows[kLoads];
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      rows[i] = reinterpret_cast<const float4*>(work.Row((i * kWarp + lane) / kQuads));
    }

    // Each step's loads are in flight while the one before is computed.
    Step next;
    Load(work, rows, first, next);
    float groups[kTiles][kRows] = {};
    for (int step = first; step < end; ++step) {
      __syncwarp();
#pragma unroll
      for (int i = 0; i < kLoads; ++i) stage.x[i * kWarp + lane] = next.x[i];
      __syncwarp();
      float values[kTiles][kBlock];
      float scales[kTiles];
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) {
        Widen(weight, next, tile, values[tile]);
        if constexpr (kFormat == Format::kFp8) scales[tile] = next.scales[tile][0].Value(weight);
      }
      if (step + 1 < end) Load(work, rows, step + 1, next);

      if constexpr (kFormat != Format::kFp8) {
        AddStep(values, stage, work.rows, sums_);
      } else {
        AddStep(values, stage, work.rows, groups);
        if (step + 1 < end && ((step + 1) * kBlock & (weight.format.group - 1)) != 0) continue;
#pragma unroll
        for (int i = 0; i < kTiles * kRows; ++i) {
          float& sum = sums_[i / kRows][i % kRows];
          sum = fmaf(groups[i / kRows][i % kRows], scales[i / kRows], sum);
          groups[i / kRows][i % kRows] = 0;
        }
      }
    }
  }

  template <typename Body>
  __device__ void ForEachSum(const Body& body) const {
#pragma unroll
    for (int i = 0; i < kTiles * kRows; ++i) {
      body(i % kRows, i / kRows * kWarp + Thread().x, sums_[i / kRows][i % kRows]);
    }
  }

 private:
  static constexpr int kBits = BitsOf(kFormat);  // Also the words of a lane's step.
  static constexpr int kLoads = kRows * kQuads / kWarp;
  static constexpr int kScales = kFormat < Format::kFp8 ? 0 : kFormat == Format::kFp8 ? 1 : 2;
  static constexpr int kRowGroup = 2;  // Absent rows are skipped in groups of this size.

  struct Step {
    std::uint32_t words[kTiles][kBits];
    StoredScale scales[kTiles][2];
    float4 x[kLoads];
  };

  __device__ static void Load(const SpanWork& work, const float4* const (&rows)[kLoads], int step,
                              Step& out) {
    constexpr int kPieces = kBits / 4;
    const WeightView& weight = work.weight;
    const int lane = Thread().x;
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      const std::int64_t index = std::int64_t{work.first_output / kWarp + tile} * weight.steps;
      const uint4* pieces =
          reinterpret_cast<const uint4*>(weight.codes) + (index + step) * kPieces * kWarp + lane;
#pragma unroll
      for (int i = 0; i < kPieces; ++i) LoadWords(pieces + i * kWarp, out.words[tile] + 4 * i);
#pragma unroll
      for (int i = 0; i < kScales; ++i) {
        out.scales[tile][i].Load(weight, work.first_output + tile * kWarp + lane,
                                 step * kBlock + 16 * i);
      }
    }
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      out.x[i] = rows[i] != nullptr ? __ldg(rows[i] + step * kQuads + lane % kQuads) : float4{};
    }
  }

  __device__ static void Widen(const WeightView& weight, const Step& step, int tile,
                               float (&values)[kBlock]) {
    constexpr int kPerWord = 32 / kBits;
#pragma unroll
    for (int i = 0; i < kBits; ++i) {
      const std::uint32_t word = step.words[tile][i];
      float* const out = values + i * kPerWord;
      if constexpr (kFormat < Format::kFp8) {
        static_assert(ToIndex(Format::kBFloat16) == ToIndex(DType::kBFloat16));
        WidenWord<static_cast<DType>(kFormat)>(word, out);
      } else if constexpr (kFormat == Format::kFp8) {
        WidenHalves(ShiftE4M3(SpreadBytes(word, 0)), out);
        WidenHalves(ShiftE4M3(SpreadBytes(word, 1)), out + 2);
      } else {
#pragma unroll
        for (int j = 0; j < kPerWord; ++j) {
          out[j] = static_cast<float>(IntegerOf(kFormat, word >> j * kBits));
        }
      }
    }
    if constexpr (kFormat > Format::kFp8) Dequantize(weight, kFormat, step.scales[tile], values);
  }

  __device__ static void AddStep(const float (&values)[kTiles][kBlock], const Stage& stage,
                                 int rows, float (&sums)[kTiles][kRows]) {
#pragma unroll
    for (int first = 0; first < kRows; first += kRowGroup) {
      if (first >= rows) continue;
#pragma unroll
      for (int i = 0; i < kQuads * kRowGroup; ++i) {
        const int row = first + i % kRowGroup;
        const float4 x = stage.x[row * kQuads + i / kRowGroup];
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) {
          // The odd input of each pair goes first.
          const float* const w = values[tile] + i / kRowGroup * 4;
          float& sum = sums[tile][row];
          sum = fmaf(w[2], x.z, fmaf(w[3], x.w, fmaf(w[0], x.x, fmaf(w[1], x.y, sum))));
        }
      }
    }
  }

  float sums_[kTiles][kRows] = {};
};

template <Method kMethod, Format kFormat>
ProductKernel Few(const char* name) {
  return ProductKernelOf<FloatRecipe<kMethod, kFormat, 1, kFewRows>>(name);
}

template <Method kMethod, Format kFormat>
ProductKernel Many(const char* name) {
  return ProductKernelOf<FloatRecipe<kMethod, kFormat, WeightView::kTileMultiple, kManyWarpRows>>(
      name);
}

}  // namespace

const ProductKernel& FloatKernelFor(Method method, bool few_rows) {
  // In the order of Method. Widening integers is for comparisons, and gets no second kernel.
  static const ProductKernel kFew[] = {
      Few<Method::kFloat32, Format::kFloat32>("Multiply<float32, few rows>"),
      Few<Method::kFloat16, Format::kFloat16>("Multiply<float16, few rows>"),
      Few<Method::kBFloat16, Format::kBFloat16>("Multiply<bfloat16, few rows>"),
      Few<Method::kFp8, Format::kFp8>("Multiply<fp8, few rows>"),
      Few<Method::kWideInt8, Format::kInt8>("Multiply<widened int8>"),
      Few<Method::kWideInt4, Format::kInt4>("Multiply<widened int4>"),
      Few<Method::kWideFp4, Format::kFp4>("Multiply<widened fp4>"),
      Few<Method::kWideHadamard8, Format::kHadamard8>("Multiply<widened Hadamard int8>")};
  static const ProductKernel kMany[] = {
      Many<Method::kFloat32, Format::kFloat32>("Multiply<float32, many rows>"),
      Many<Method::kFloat16, Format::kFloat16>("Multiply<float16, many rows>"),
      Many<Method::kBFloat16, Format::kBFloat16>("Multiply<bfloat16, many rows>"),
      Many<Method::kFp8, Format::kFp8>("Multiply<fp8, many rows>")};
  return (few_rows || method > Method::kFp8 ? kFew : kMany)[ToIndex(method)];
}

}  // namespace lockstep::cuda
