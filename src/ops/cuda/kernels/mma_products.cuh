#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "ops/cuda/kernels/activation.cuh"
#include "ops/cuda/kernels/float_mma.cuh"
#include "ops/cuda/kernels/mma_products.h"
#include "ops/cuda/kernels/mma_weights.cuh"
#include "ops/cuda/kernels/tiles.cuh"

// The one kernel behind all products on float tensor cores. Weights are the operand A, so a lone
// row wastes least. Each sum is one chain of `mma` in one lane's register, so no bit depends on the
// `Shape`, which has
//
//   kOutputs, kRows, kWarps     a block's sums, and its warps
//   kRowWarps                   how many of those share an output, for 16-bit weights
//   kStageChunks                the chunks between two barriers, likewise
//   kCodeRowWarps               the last two, for codes
//   kCodeStageChunks
//   kRingKiB                    the shared memory for the stages that are in use or in flight
//   kResidentBlocks             how many blocks a multiprocessor's registers should hold
//   kLeastFill                  see MmaKernels
namespace lockstep::cuda {

template <typename Shape, MmaMethod kMethod, DType kType>
class MmaBlock {
  static constexpr bool kCodes = kMethod != MmaMethod::kPlain;
  static constexpr int kThreads = Shape::kWarps * kWarp;
  static constexpr int kOutputs = Shape::kOutputs;
  static constexpr int kRows = Shape::kRows;
  static constexpr int kRowWarps = kCodes ? Shape::kCodeRowWarps : Shape::kRowWarps;
  static constexpr int kOutputWarps = Shape::kWarps / kRowWarps;
  static constexpr int kWarpOutputs = kOutputs / kOutputWarps;
  static constexpr int kWarpRows = kRows / kRowWarps;
  static constexpr int kTiles = kWarpOutputs / kMmaOutputs;  // Of a warp, like the next.
  static constexpr int kRowTiles = kWarpRows / kMmaRows;
  static constexpr int kChunks = kCodes ? Shape::kCodeStageChunks : Shape::kStageChunks;
  // At most, each step has a float32 scale and a zero point for each output.
  static constexpr int kMostChunkBytes =
      CodeBytesOf(kMethod) + (kCodes ? kChunkSteps * kMmaOutputs * 5 : 0);
  // A row's part of a chunk is so many vectors of 16 bytes, and a thread copies one from each of
  // its rows.
  static constexpr int kVectors = kChunkInputs / 8;
  static constexpr int kRowsAtOnce = kThreads / kVectors;
  static constexpr int kThreadRows = kRows / kRowsAtOnce;

  static_assert(kOutputWarps % 2 == 0, "Gate and Up each take half of the warps");
  static_assert(kWarpOutputs % kMmaOutputs == 0 && kWarpRows % kMmaRows == 0);
  static_assert(kRowsAtOnce % 8 == 0 && kRows % kRowsAtOnce == 0);
  static_assert(kThreads % kOutputs == 0, "a thread writes one column of the result");

  struct Stage {
    // Vector v of row r is at v ^ r % 8, which keeps `ldmatrix` free of bank conflicts.
    uint4 x[kChunks][kRows][kVectors];
    std::uint8_t weights[kOutputs / kMmaOutputs][kChunks * kMostChunkBytes];
  };
  static constexpr int kStages = std::max<int>(Shape::kRingKiB * 1024 / sizeof(Stage), 2);

 public:
  struct Memory {
    union {
      Stage ring[kStages];
      float sums[kRows][kOutputs + 4];  // The padding keeps a warp's lanes on different banks.
    };
    // What the block works on waits here, since the sums need the registers. Past the panel's end,
    // its last row repeats.
    int x_starts[kRows];  // In vectors.
    int out_rows[kRows];
    const MmaProduct* product;
    const MmaFactor* factors[2];  // The second is Up's.
    int first_output;
  };

  // All threads of a block call it.
  __device__ static void Run(const MmaArgs& args) {
    const int index = Block().z * Blocks().x + Block().x;
    Panel panel{0, index * kRows, min(+kRows, args.rows - index * kRows)};
    if (args.visits.panels != nullptr) {
      if (index >= *args.visits.panel_count) return;
      panel = args.visits.panels[index];
    }
    if (panel.rows <= 0) return;

    const bool gated = args.gated;
    int which = 0;
#pragma unroll
    for (int i = 1; i < MmaArgs::kMaxProducts; ++i) {
      if (!gated && i < args.count && Block().y >= args.products[i].first_block) which = i;
    }
    const MmaProduct& product = args.products[which];
    const MmaFactor& factor = FactorOf(product, panel);
    const MmaFactor& second = gated ? FactorOf(args.products[1], panel) : factor;
    const int width = gated ? kOutputs / 2 : kOutputs;
    const int first_output = (Block().y - product.first_block) * width;
    if (factor.weight.method != kMethod || first_output >= factor.weight.outputs) return;

    Memory& memory = Shared<Memory>();
    if (ThreadIndex() == 0) {
      memory.product = &product;
      memory.factors[0] = &factor;
      memory.factors[1] = &second;
      memory.first_output = first_output;
    }
    for (int i = ThreadIndex(); i < kRows; i += kThreads) {
      const int position = panel.first + min(i, panel.rows - 1);
      const int row = args.visits.queue != nullptr ? args.visits.queue[position] : position;
      memory.out_rows[i] = row;
      memory.x_starts[i] = row / args.x.repeats * static_cast<int>(args.x.stride / 8);
    }
    const bool up = WarpColumn() >= width;
    MmaBlock block((up ? second : factor).weight, first_output + WarpColumn() - (up ? width : 0),
                   args.x, panel.rows);
    __syncthreads();

    block.Multiply();
    if (args.gated) {
      block.StoreActivations(args.activation);
    } else {
      block.StoreSums();
    }
  }

 private:
  // The remainder tells the compiler the range, which makes divisions shifts and addresses affine.
  __device__ static int ThreadIndex() { return static_cast<int>(threadIdx.x % kThreads); }
  __device__ static int Lane() { return ThreadIndex() % kWarp; }
  __device__ static int WarpColumn() { return ThreadIndex() / kWarp % kOutputWarps * kWarpOutputs; }
  __device__ static int RowWarp() { return ThreadIndex() / kWarp / kOutputWarps; }

  __device__ static const MmaFactor& FactorOf(const MmaProduct& product, const Panel& panel) {
    return product.by_expert != nullptr ? product.by_expert[panel.expert] : product.factor;
  }

  // `weight` and `first_output` are this warp's.
  __device__ MmaBlock(const MmaWeightView& weight, int first_output, const OperandRows& x, int rows)
      : weight_(weight),
        tiles_(weight.tiles() - first_output / kMmaOutputs),
        x_(reinterpret_cast<const uint4*>(x.data)),
        rows_(rows) {
    if (tiles_ > 0) weight_.data += first_output / kMmaOutputs * weight.tile_bytes();
  }

  // Leaves the block's sums in shared memory.
  __device__ void Multiply() {
    Memory& memory = Shared<Memory>();
    int filled = 0;
    int used = 0;
    // The first turns only fetch. Each later one refills the stage that the turn before it used.
    for (int first = (1 - kStages) * kChunks; first < weight_.chunks; first += kChunks) {
      if (first >= 0) {
        ptx::WaitForCopies<kStages - 2>();
        __syncthreads();
      }
      const int ahead = first + (kStages - 1) * kChunks;
      if (ahead < weight_.chunks) {
        FetchWeights(ahead, memory.ring[filled]);
        FetchRows(ahead, memory.ring[filled]);
      }
      ptx::CommitCopies();
      filled = filled + 1 == kStages ? 0 : filled + 1;
      if (first < 0) continue;
      if (tiles_ > 0 && RowWarp() * kWarpRows < rows_) {
        MultiplyStage(memory.ring[used], ChunksFrom(first));
      }
      used = used + 1 == kStages ? 0 : used + 1;
    }
    __syncthreads();

    const int row = RowWarp() * kWarpRows + Lane() % 4 * 2;
    const int column = WarpColumn() + Lane() / 4;
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
#pragma unroll
      for (int j = 0; j < kRowTiles; ++j) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          memory.sums[row + j * kMmaRows + i % 2][column + tile * kMmaOutputs + i / 2 * 8] =
              sums_[tile][j][i];
        }
      }
    }
    __syncthreads();
  }

  // How many chunks the stage that starts at `first` has. There is at least one.
  __device__ int ChunksFrom(int first) const {
    return kChunks == 1 ? 1 : min(+kChunks, weight_.chunks - first);
  }

  __device__ int ChunkBytes() const { return kCodes ? weight_.chunk_bytes : kMostChunkBytes; }

  // The warps that multiply a tile copy it. What lies in place of an absent tile reaches only sums
  // that are not stored.
  __device__ void FetchWeights(int first, Stage& stage) const {
    constexpr int kStride = kRowWarps * kWarp * 16;
    constexpr int kRoom = kChunks * kMostChunkBytes;
    const int start = (RowWarp() * kWarp + Lane()) * 16;
    const int left = ChunksFrom(first) * ChunkBytes() - start;
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      if (tile >= tiles_) break;
      const std::uint8_t* const from =
          weight_.data + ((tile * weight_.chunks + first) * ChunkBytes() + start);
      std::uint8_t* const to = stage.weights[WarpColumn() / kMmaOutputs + tile] + start;
#pragma unroll
      for (int done = 0; done < kRoom; done += kStride) {
        // Copying nothing takes fewer instructions than a branch around the copy.
        if (start + done < kRoom) ptx::CopyAsync(to + done, from + done, done < left ? 16 : 0);
      }
    }
  }

  // Absent rows, and whatever follows a row's last input, become zeros without being read.
  __device__ void FetchRows(int first, Stage& stage) const {
    const int row = ThreadIndex() / kVectors;
    const int vector = ThreadIndex() % kVectors;
    int starts[kThreadRows];
#pragma unroll
    for (int i = 0; i < kThreadRows; ++i)
      starts[i] = Shared<Memory>().x_starts[i * kRowsAtOnce + row];
    const auto copy = [&](int chunk, const uint4* from, int bytes) {
#pragma unroll
      for (int i = 0; i < kThreadRows; ++i) {
        ptx::CopyAsync(&stage.x[chunk][i * kRowsAtOnce + row][vector ^ row % 8], from + starts[i],
                       i * kRowsAtOnce + row < rows_ ? bytes : 0);
      }
    };
    // A copy of all or nothing is one instruction, and a part of a vector takes about twenty.
    if ((first + kChunks) * kChunkInputs <= weight_.inputs) {
      const uint4* const from = x_ + (first * kVectors + vector);
#pragma unroll
      for (int chunk = 0; chunk < kChunks; ++chunk) copy(chunk, from + chunk * kVectors, 16);
      return;
    }
#pragma unroll 1
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      const int index = (first + chunk) * kVectors + vector;
      const int bytes = 2 * max(min(weight_.inputs - 8 * index, 8), 0);
      copy(chunk, x_ + (bytes > 0 ? index : 0), bytes);
    }
  }

  // A warp with one chain of `mma` must fill its waits with the loads and decoding of later steps,
  // and the compiler moves those only where there is no branch. The paired methods have none once
  // the size of a group is known, so a whole stage is unrolled for each common size.
  __device__ __forceinline__ void MultiplyStage(const Stage& stage, int chunks) {
    if constexpr (IsPaired(kMethod) && kTiles * kRowTiles == 1) {
      if (chunks == kChunks && weight_.group_shift == 1) return MultiplyUnrolled(stage, 1);
      if (chunks == kChunks && weight_.group_shift == 2) return MultiplyUnrolled(stage, 2);
    }
#pragma unroll 1
    for (int chunk = 0; chunk < chunks; ++chunk) MultiplyChunk(stage, chunk, weight_.group_shift);
  }

  __device__ __forceinline__ void MultiplyUnrolled(const Stage& stage, int group_shift) {
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) MultiplyChunk(stage, chunk, group_shift);
  }

  __device__ __forceinline__ void MultiplyChunk(const Stage& stage, int chunk, int group_shift) {
    const int lane = Lane();
    const auto chunk_of = [&](int tile) {
      return stage.weights[WarpColumn() / kMmaOutputs + tile] + chunk * ChunkBytes();
    };
    WeightDecoder<kMethod, kType> decoders[kTiles];
#pragma unroll
    for (int first = 0; first < kChunkSteps; first += 2) {
      std::uint32_t a[2][kTiles][4];
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile)
        decoders[tile].LoadCodes(chunk_of(tile), first, lane);
#pragma unroll
      for (int step = first; step < first + 2; ++step) {
        if constexpr (kCodes) {
          if (step == 0 || (step & ((1 << group_shift) - 1)) == 0) {
#pragma unroll
            for (int tile = 0; tile < kTiles; ++tile) {
              decoders[tile].LoadGroup(weight_, chunk_of(tile), step >> group_shift, lane);
            }
          }
        }
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) decoders[tile].Decode(step, a[step % 2][tile]);
      }
#pragma unroll
      for (int j = 0; j < kRowTiles; ++j) {
        const int row = RowWarp() * kWarpRows + j * kMmaRows + lane % 8;
        std::uint32_t x[4];
        ptx::LoadMatrices<4>(&stage.x[chunk][row][(2 * first + lane / 8) ^ lane % 8], x);
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          const std::uint32_t b[2] = {x[2 * i], x[2 * i + 1]};
#pragma unroll
          for (int tile = 0; tile < kTiles; ++tile) {
            ptx::MultiplyInWarp<kType>(a[i][tile], b, sums_[tile][j]);
          }
        }
      }
    }
  }

  // A thread takes one output through its rows. It loads a batch of the residual before it stores
  // any, so that those loads overlap.
  __device__ void StoreSums() const {
    constexpr int kStride = kThreads / kOutputs;
    constexpr int kBatch = std::min(kRows / kStride, 16);
    static_assert(kRows % (kBatch * kStride) == 0);
    const Memory& memory = Shared<Memory>();
    const int column = ThreadIndex() % kOutputs;
    const int output = memory.first_output + column;
    if (output >= memory.factors[0]->weight.outputs) return;
    const float bias = BiasOf(*memory.factors[0], output);
    const TypedView out = memory.product->out;
    const bool accumulate = memory.product->accumulate;
#pragma unroll 1
    for (int first = ThreadIndex() / kOutputs; first < rows_; first += kBatch * kStride) {
      float* targets[kBatch];
      float results[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int row = first + i * kStride;
        targets[i] = out.Row<float>(memory.out_rows[row]) + output;
        const float residual = accumulate && row < rows_ ? *targets[i] : kNothing;
        results[i] = residual + (memory.sums[row][column] + bias);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (first + i * kStride < rows_) *targets[i] = results[i];
      }
    }
  }

  __device__ void StoreActivations(Activation activation) const {
    constexpr int kWidth = kOutputs / 2;
    const Memory& memory = Shared<Memory>();
    const int column = ThreadIndex() % kWidth;
    const int output = memory.first_output + column;
    if (output >= memory.factors[0]->weight.outputs) return;
    const float gate_bias = BiasOf(*memory.factors[0], output);
    const float up_bias = BiasOf(*memory.factors[1], output);
    const TypedView out = memory.product->out;
#pragma unroll 1
    for (int row = ThreadIndex() / kWidth; row < rows_; row += kThreads / kWidth) {
      const float* const sums = memory.sums[row];
      out.Store(memory.out_rows[row], output,
                Activate(activation, sums[column] + gate_bias, sums[kWidth + column] + up_bias));
    }
  }

  // Adding this changes no number, not even the sign of a zero.
  static constexpr float kNothing = -0.0F;

  __device__ static float BiasOf(const MmaFactor& factor, int output) {
    return factor.bias != nullptr ? __ldg(factor.bias + output) : kNothing;
  }

  MmaWeightView weight_;  // Its data starts at this warp's first tile.
  int tiles_;             // From that one on.
  const uint4* x_;
  int rows_;
  float sums_[kTiles][kRowTiles][4] = {};
};

template <typename Shape, MmaMethod kMethod, DType kType>
__global__ void __launch_bounds__(Shape::kWarps* kWarp, Shape::kResidentBlocks)
    MultiplyOnTensorCores(const MmaArgs* args) {
  // A multiprocessor of sm_86 holds the fewest warps.
  static_assert(Shape::kResidentBlocks * Shape::kWarps <= 48);
  MmaBlock<Shape, kMethod, kType>::Run(*args);
}

template <typename Shape, MmaMethod kMethod, DType kType>
constexpr Kernel<MmaArgs> MmaKernelOf(const char* name) {
  // A float16 cannot hold the scales of E8M0.
  if constexpr (kMethod == MmaMethod::kPairedFp4 && kType == DType::kFloat16) {
    return {};
  } else {
    return {name, MultiplyOnTensorCores<Shape, kMethod, kType>,
            sizeof(typename MmaBlock<Shape, kMethod, kType>::Memory)};
  }
}

template <typename Shape, int... kMethods>
constexpr MmaKernels MmaKernelsOf(const char* name, std::integer_sequence<int, kMethods...>) {
  return {Shape::kRows,
          Shape::kOutputs,
          Shape::kWarps * kWarp,
          Shape::kLeastFill,
          {MmaKernelOf<Shape, MmaMethod{kMethods}, DType::kFloat16>(name)...},
          {MmaKernelOf<Shape, MmaMethod{kMethods}, DType::kBFloat16>(name)...}};
}

template <typename Shape>
constexpr MmaKernels MmaKernelsOf(const char* name) {
  return MmaKernelsOf<Shape>(name, std::make_integer_sequence<int, kMmaMethods>());
}

}  // namespace lockstep::cuda
