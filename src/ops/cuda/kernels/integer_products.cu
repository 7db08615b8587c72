// The recipe for integers. A run's dot product is exact in any order, so tensor cores take it, for
// 16 outputs and 8 rows at once. Each lane then folds the four that it is left with.

#include "ops/cuda/kernels/products.cuh"

namespace lockstep::cuda {
namespace {

constexpr int kTileOutputs = 16;
constexpr int kMmaRows = 8;
constexpr int kManyPanels = 4;  // A warp takes so many times kMmaRows in the kernels for many rows.

// A sum that starts here and stays within 2^22 is also a float, 1.5 * 2^23 too large. That saves a
// slow conversion.
constexpr int kFloatBias = 0x4B400000;

// Four E2M1 codes, from the low 16 bits, as signed bytes of twice their value.
__device__ inline std::uint32_t DecodeFp4(std::uint32_t codes) {
  const std::uint32_t positive = __byte_perm(0x03020100, 0x0C080604, codes & 0x7777);
  const std::uint32_t negative = __byte_perm(0xFDFEFF00, 0xF4F8FAFC, codes & 0x7777);
  return __byte_perm(positive, negative, 0x3210 | (codes & 0x8888) >> 1);
}

template <Method kOwnMethod, Format kFormat, int kRun, int kTiles, int kPanels>
class IntegerRecipe {
 public:
  static constexpr Method kMethod = kOwnMethod;
  static constexpr int kRows = kPanels * kMmaRows;
  static constexpr int kOutputs = kTiles * kTileOutputs;
  static constexpr int kResidentBlocks = kTiles == 1 && BitsOf(kFormat) == 4 ? 2 : 1;

  // Of a lane's two outputs, with their zero points; or of its two rows, with their sums.
  struct alignas(16) Pair {
    float scales[2];
    int terms[2];
  };

  // Lane 4 g + t fetches and decodes run t of a step, and finds the other runs here.
  struct Stage {
    Pair outputs[kTiles][8][kStepRuns];
    Pair rows[kPanels][kStepRuns][kMmaRows / 2];
  };

  __device__ void SumSpan(const SpanWork& work, Stage& stage) {
    constexpr int kSpanSteps = recipe::kSpan / kStepInputs;
    const int first = work.span * kSpanSteps;
    const int end = min(first + kSpanSteps, work.weight.steps);
    const std::byte* rows[kPanels];
#pragma unroll
    for (int i = 0; i < kPanels; ++i) rows[i] = work.Row(i * kMmaRows + Thread().x / 4);

    // Each step's weights are in flight while the one before is computed. Activations come from a
    // cache, and registers are too few to fetch them that early.
    RowCodes x;
    Codes next;
    Terms terms;
    Load(work, rows, first, next, terms);
    for (int step = first; step < end; ++step) {
      LoadRows(rows, step, x);
      __syncwarp();
      Publish(work.weight, terms, stage);
      __syncwarp();
      const Codes codes = next;
#pragma unroll
      for (int run = 0; run < kStepRuns; ++run) {
        // With many rows, the first runs must free their registers before that.
        const bool fetches = run == (kPanels > 1 ? kStepRuns / 2 : 0);
        if (fetches && step + 1 < end) Load(work, rows, step + 1, next, terms);
        AddRun(codes, x, stage, run, work.rows);
      }
    }
  }

  template <typename Body>
  __device__ void ForEachSum(const Body& body) const {
#pragma unroll
    for (int i = 0; i < kTiles * kPanels * 4; ++i) {
      const int tile = i / 4 / kPanels;
      const int panel = i / 4 % kPanels;
      body(panel * kMmaRows + Thread().x % 4 * 2 + i % 2,
           tile * kTileOutputs + Thread().x / 4 + i / 2 % 2 * 8, sums_[tile][panel][i % 4]);
    }
  }

 private:
  static constexpr int kStepInputs = kStepRuns * kRun;
  static constexpr int kStepBytes = kStepInputs + kStepRuns * sizeof(RunTerms);  // Of a row.
  // A slice is 16 inputs: for a lane, one word of activations and one or two of weights.
  static constexpr int kRunSlices = kRun / 16;
  static constexpr int kStepSlices = kStepRuns * kRunSlices;
  static constexpr int kStepWords = kStepSlices * BitsOf(kFormat) / 4;

  struct Codes {
    std::uint32_t weights[kTiles][kStepWords];
  };

  struct RowCodes {
    std::uint32_t words[kPanels][kStepSlices] = {};
  };

  struct Terms {
    bool padding;  // Whether the lane's run lies past the last input.
    StoredScale outputs[kTiles][2];
    uint2 rows[kPanels];  // RunTerms.
  };

  __device__ static void Load(const SpanWork& work, const std::byte* const (&rows)[kPanels],
                              int step, Codes& codes, Terms& terms) {
    constexpr int kPieces = kStepWords / 4;
    const WeightView& weight = work.weight;
    const int lane = Thread().x;
    const int input = step * kStepInputs + lane % 4 * kRun;
    terms.padding = input >= weight.format.inputs;
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      const int output = work.first_output + tile * kTileOutputs;
      const std::int64_t index = std::int64_t{output / kTileOutputs} * weight.steps + step;
      const uint4* pieces =
          reinterpret_cast<const uint4*>(weight.codes) + index * kPieces * kWarp + lane;
#pragma unroll
      for (int i = 0; i < kPieces; ++i) LoadWords(pieces + i * kWarp, codes.weights[tile] + 4 * i);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        terms.outputs[tile][i].Load(weight, output + lane / 4 + 8 * i, terms.padding ? 0 : input);
      }
    }
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) {
      terms.rows[panel] = {};
      if (rows[panel] == nullptr) continue;
      const std::byte* const x = rows[panel] + step * kStepBytes + kStepInputs;
      terms.rows[panel] = __ldg(reinterpret_cast<const uint2*>(x) + lane % 4);
    }
  }

  __device__ static void LoadRows(const std::byte* const (&rows)[kPanels], int step,
                                  RowCodes& out) {
#pragma unroll
    for (int i = 0; i < kPanels * kRunSlices; ++i) {
      const std::byte* const row = rows[i / kRunSlices];
      if (row == nullptr) continue;
      const auto* const x = reinterpret_cast<const uint4*>(row + step * kStepBytes);
      LoadWords(x + Thread().x % 4 * kRunSlices + i % kRunSlices,
                out.words[i / kRunSlices] + i % kRunSlices * 4);
    }
  }

  __device__ static void Publish(const WeightView& weight, const Terms& terms, Stage& stage) {
    // 4-bit integers go to the tensor cores unsigned.
    constexpr int kMiddle = kFormat == Format::kInt4 ? 8 : 0;
    const int group = Thread().x / 4;
    const int run = Thread().x % 4;
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      Pair pair;
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        pair.scales[i] = terms.padding ? 0 : terms.outputs[tile][i].Value(weight);
        pair.terms[i] = -(kMiddle + terms.outputs[tile][i].zero_point);
      }
      stage.outputs[tile][group][run] = pair;
    }
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) {
      Pair& pair = stage.rows[panel][run][group / 2];
      pair.scales[group % 2] = std::bit_cast<float>(terms.rows[panel].x);
      pair.terms[group % 2] = static_cast<int>(terms.rows[panel].y);
    }
  }

  __device__ static void DecodeSlice(const std::uint32_t* words, int slice, std::uint32_t* bytes) {
    if constexpr (kFormat == Format::kInt8) {
      bytes[0] = words[2 * slice];
      bytes[1] = words[2 * slice + 1];
    } else if constexpr (kFormat == Format::kInt4) {
      bytes[0] = words[slice] & 0x0F0F0F0F;
      bytes[1] = words[slice] >> 4 & 0x0F0F0F0F;
    } else {
      bytes[0] = DecodeFp4(words[slice]);
      bytes[1] = DecodeFp4(words[slice] >> 16);
    }
  }

  __device__ void AddRun(const Codes& codes, const RowCodes& row_codes, const Stage& stage, int run,
                         int rows) {
    std::uint32_t weights[kTiles][2 * kRunSlices];
    Pair outputs[kTiles];
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      outputs[tile] = stage.outputs[tile][Thread().x / 4][run];
#pragma unroll
      for (int i = 0; i < kRunSlices; ++i) {
        DecodeSlice(codes.weights[tile], run * kRunSlices + i, weights[tile] + 2 * i);
      }
    }
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) {
      if (panel * kMmaRows >= rows) continue;
      const Pair own = stage.rows[panel][run][Thread().x % 4];
      std::uint32_t x[kRunSlices];
#pragma unroll
      for (int i = 0; i < kRunSlices; ++i) x[i] = row_codes.words[panel][run * kRunSlices + i];
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) {
        int dots[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int offset = outputs[tile].terms[i / 2] * own.terms[i % 2];
          dots[i] = kFloatBias + (kFormat == Format::kFp4 ? 0 : offset);
        }
        ptx::MultiplyBytes(weights[tile], x, dots);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const float dot = std::bit_cast<float>(dots[i]) - 0x1.8p23F;
          float& sum = sums_[tile][panel][i];
          sum = fmaf(dot, outputs[tile].scales[i / 2] * own.scales[i % 2], sum);
        }
      }
    }
  }

  float sums_[kTiles][kPanels][4] = {};
};

template <Method kMethod, Format kFormat, int kRun>
struct Kernels {
  using Few = IntegerRecipe<kMethod, kFormat, kRun, 1, kFewRows / kMmaRows>;
  using Many = IntegerRecipe<kMethod, kFormat, kRun, WeightView::kTileMultiple, kManyPanels>;

  static const ProductKernel& For(bool few_rows, const char* few, const char* many) {
    static const ProductKernel kBoth[] = {ProductKernelOf<Many>(many), ProductKernelOf<Few>(few)};
    return kBoth[few_rows ? 1 : 0];
  }
};

}  // namespace

const ProductKernel& IntegerKernelFor(Method method, bool few_rows) {
  switch (method) {
    case Method::kInt8:
      return Kernels<Method::kInt8, Format::kInt8, 32>::For(few_rows, "Multiply<int8, few rows>",
                                                            "Multiply<int8, many rows>");
    case Method::kInt4:
      return Kernels<Method::kInt4, Format::kInt4, 32>::For(few_rows, "Multiply<int4, few rows>",
                                                            "Multiply<int4, many rows>");
    case Method::kFp4:
      return Kernels<Method::kFp4, Format::kFp4, 32>::For(few_rows, "Multiply<fp4, few rows>",
                                                          "Multiply<fp4, many rows>");
    case Method::kInt8InRunsOf16:
      return Kernels<Method::kInt8InRunsOf16, Format::kInt8, 16>::For(
          few_rows, "Multiply<int8 by 16, few rows>", "Multiply<int8 by 16, many rows>");
    case Method::kInt4InRunsOf16:
      return Kernels<Method::kInt4InRunsOf16, Format::kInt4, 16>::For(
          few_rows, "Multiply<int4 by 16, few rows>", "Multiply<int4 by 16, many rows>");
    default:
      return Kernels<Method::kFp4InRunsOf16, Format::kFp4, 16>::For(
          few_rows, "Multiply<fp4 by 16, few rows>", "Multiply<fp4 by 16, many rows>");
  }
}

}  // namespace lockstep::cuda
