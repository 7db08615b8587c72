#include "ops/cuda/kernels/rows.h"

#include "ops/cuda/kernels/activation.cuh"
#include "ops/cuda/kernels/device.cuh"
#include "ops/streams.h"

namespace lockstep::cuda {
namespace {

template <typename Body>
__device__ void ForEachElement(int rows, int cols, const Body& body) {
  const int first_col = Block().x * Threads().x + Thread().x;
  for (int row = Block().y * Threads().y + Thread().y; row < rows;
       row += Blocks().y * Threads().y) {
    for (int col = first_col; col < cols; col += Blocks().x * Threads().x) body(row, col);
  }
}

__global__ void CopyRows(const CopyArgs* args) {
  const CopyArgs a = args[Block().z];
  ForEachElement(a.rows, a.cols, [&](int row, int col) {
    a.out.Store(a.to_rows != nullptr ? a.to_rows[row] : row,
                a.to_cols != nullptr ? a.to_cols[col] : col,
                a.x.Load(a.from_rows != nullptr ? a.from_rows[row] : row, col));
  });
}

template <typename Rule>
__device__ void MapPairs(const PairArgs& a, const Rule& rule) {
  ForEachElement(a.rows, a.cols, [&](int row, int col) {
    a.out.Store(row, col, rule(a.first.Row(row)[col], a.second.Row(row)[col]));
  });
}

__global__ void Zero(const PairArgs* args) {
  const PairArgs a = *args;
  ForEachElement(a.rows, a.cols, [&](int row, int col) { a.out.Store(row, col, 0); });
}

__global__ void Add(const PairArgs* args) {
  MapPairs(PairArgs(*args), [](float x, float y) { return x + y; });
}

__global__ void Multiply(const MultiplyArgs* args) {
  const PairArgs a = args->pairs;
  const int run = args->run;
  ForEachElement(a.rows, a.cols, [&](int row, int col) {
    a.out.Store(row, col, a.second.Row(row)[col] * a.first.Row(row)[col / run]);
  });
}

__global__ void Map(const MapArgs* args) {
  const MapArgs a = *args;
  ForEachElement(a.rows, a.cols, [&](int row, int col) {
    float& x = a.x.Row(row)[col];
    x = EvaluateWith<math::ScalarArithmetic>(a.function, x);
  });
}

__global__ void Glu(const GluArgs* args) {
  const Activation activation = args->activation;
  MapPairs(PairArgs(args->pairs),
           [&](float gate, float up) { return Activate(activation, gate, up); });
}

__global__ void SigmoidGate(const PairArgs* args) {
  MapPairs(PairArgs(*args), [](float gate, float x) { return x / (1 + math::Exp(-gate)); });
}

__global__ void Convolve(const ConvolveArgs* args) {
  const ConvolveArgs a = *args;
  ForEachElement(a.rows, a.cols, [&](int row, int col) {
    const float* const deltas = a.deltas.Row(row) + col / (a.cols / a.groups);
    float sum = 0;
    for (int tap = 0; tap < a.taps && tap <= a.offsets[row]; ++tap) {
      sum += (a.base[tap * a.cols + col] + deltas[tap * a.groups]) * a.x.Row(row - tap)[col];
    }
    a.out.Row(row)[col] = sum;
  });
}

__global__ void MixStreams(const StreamArgs* args) {
  const StreamArgs a = *args;
  const float share = 1 / static_cast<float>(a.streams);
  ForEachElement(a.rows, a.width, [&](int row, int col) {
    float sum = 0;
    for (int at = col; at < a.streams * a.width; at += a.width) {
      sum = fmaf(a.second.Row(row)[at] / (1 + math::Exp(-a.first.Row(row)[at])), share, sum);
    }
    a.out.Store(row, col, sum);
  });
}

__global__ void AddToStreams(const StreamArgs* args) {
  const StreamArgs a = *args;
  ForEachElement(a.rows, a.width, [&](int row, int col) {
    const float y = a.first.Row(row)[col];
    for (int stream = 0; stream < a.streams; ++stream) {
      const int at = stream * a.width + col;
      a.out.Store(row, at, fmaf(y, a.second.Row(row)[stream], a.out.Load(row, at)));
    }
  });
}

__global__ void MatchStreams(const StreamArgs* args) {
  const StreamArgs a = *args;
  const int run = (Block().x * Threads().x + Thread().x) / kLanes;
  const int row = run / a.streams;
  const int stream = run % a.streams;
  const int end = row < a.rows ? (stream + 1) * a.width : 0;
  float dot = 0;
#pragma unroll 8
  for (int at = stream * a.width + Thread().x % kLanes; at < end; at += kLanes) {
    dot = fmaf(a.first.Row(row)[at], a.second.Row(row)[at], dot);
  }
  dot = FoldLanes(dot);
  if (row < a.rows && Thread().x % kLanes == 0) {
    a.out.Store(row, stream, recipe::MatchOfStreams(dot, a.width));
  }
}

__global__ void RopeAngles(const AnglesArgs* args) {
  const AnglesArgs a = *args;
  ForEachElement(a.rows, a.pairs, [&](int row, int pair) {
    const math::SineCosine turn =
        math::SinCos(static_cast<float>(a.positions[row]) * a.frequencies[pair]);
    const float magnitude = a.magnitude * a.growth.At(a.positions[row]);
    a.angles.Row(row)[pair] = static_cast<float>(turn.cos) * magnitude;
    a.angles.Row(row)[a.pairs + pair] = static_cast<float>(turn.sin) * magnitude;
  });
}

__global__ void Rotate(const RotateArgs* args) {
  const RotateArgs a = *args;
  ForEachElement(a.rows, a.heads * a.pairs, [&](int row, int col) {
    const int pair = col % a.pairs;
    float* const head = a.x.Row(row) + col / a.pairs * a.head_dim;
    const float cos = a.angles.Row(row)[pair];
    const float sin = a.angles.Row(row)[a.pairs + pair];
    const float x = head[pair];
    const float y = head[a.pairs + pair];
    head[pair] = x * cos - y * sin;
    head[a.pairs + pair] = y * cos + x * sin;
  });
}

struct NormShared {
  static constexpr int kPerThread = 16;
  float values[kRowThreads * kPerThread];
  float inverses[kRowThreads / kLanes];
};

// The recipe leaves a run only 16 chains of additions. So all its threads fetch, and 16 of them
// add.
__global__ void RmsNorm(const NormArgs* args) {
  const NormArgs a = *args;
  const std::int64_t first = std::int64_t{Block().x} * Threads().y;
  const std::int64_t runs = std::int64_t{a.rows} * a.runs;
  if (first >= runs) return;
  const std::int64_t run = first + Thread().y;
  const int size = run < runs ? a.size : 0;
  const int row = run < runs ? static_cast<int>(run / a.runs) : 0;
  const int column = static_cast<int>(run % a.runs) * a.size;
  const float* const x = a.x.Row(row) + column;

  auto& shared = Shared<NormShared>();
  const int chunk = Threads().x * NormShared::kPerThread;
  float* const staged = shared.values + Thread().y * chunk;
  float squares = 0;
  for (int begin = 0; begin < a.size; begin += chunk) {
    const int count = min(size - begin, chunk);
    if (begin > 0) __syncthreads();
#pragma unroll 8
    for (int i = Thread().x; i < count; i += Threads().x) staged[i] = x[begin + i];
    __syncthreads();
    if (Thread().x >= kLanes) continue;
#pragma unroll 8
    for (int i = Thread().x; i < count; i += kLanes) squares = fmaf(staged[i], staged[i], squares);
  }
  if (Thread().x < kWarp) squares = FoldLanes(squares);
  if (Thread().x == 0) {
    shared.inverses[Thread().y] = 1 / sqrtf(squares / static_cast<float>(a.size) + a.epsilon);
  }
  __syncthreads();

  const float inverse = shared.inverses[Thread().y];
  const float* const gain = a.gain + column % a.gains;
  const float* const source = a.size <= chunk ? staged : x;
#pragma unroll 4
  for (int i = Thread().x; i < size; i += Threads().x) {
    a.out.Store(row, column + i, source[i] * inverse * __ldg(gain + i));
  }
}

__global__ void LayerNorm(const LayerNormArgs* args) {
  const LayerNormArgs a = *args;
  if (Block().x >= a.rows) return;
  const float* const x = a.x.Row(Block().x);
  const auto count = static_cast<float>(a.cols);
  float sum = 0;
  for (int i = Thread().x % kLanes; i < a.cols; i += kLanes) sum += x[i];
  const float mean = FoldLanes(sum) / count;
  float squares = 0;
  for (int i = Thread().x % kLanes; i < a.cols; i += kLanes) {
    squares = fmaf(x[i] - mean, x[i] - mean, squares);
  }
  const float inverse = 1 / sqrtf(FoldLanes(squares) / count + a.epsilon);
  __syncwarp();
  for (int i = Thread().x; i < a.cols; i += kWarp) {
    a.out.Row(Block().x)[i] = (x[i] - mean) * inverse * a.gain[i] + a.bias[i];
  }
}

}  // namespace

const Kernel<CopyArgs> kCopyRows{"CopyRows", CopyRows};
const Kernel<PairArgs> kZero{"Zero", Zero};
const Kernel<PairArgs> kAdd{"Add", Add};
const Kernel<MultiplyArgs> kMultiply{"Multiply", Multiply};
const Kernel<MapArgs> kMap{"Map", Map};
const Kernel<GluArgs> kGlu{"Glu", Glu};
const Kernel<PairArgs> kSigmoidGate{"SigmoidGate", SigmoidGate};
const Kernel<ConvolveArgs> kConvolve{"Convolve", Convolve};
const Kernel<StreamArgs> kMixStreams{"MixStreams", MixStreams};
const Kernel<StreamArgs> kAddToStreams{"AddToStreams", AddToStreams};
const Kernel<StreamArgs> kMatchStreams{"MatchStreams", MatchStreams};
const Kernel<AnglesArgs> kRopeAngles{"RopeAngles", RopeAngles};
const Kernel<RotateArgs> kRotate{"Rotate", Rotate};
const Kernel<NormArgs> kRmsNorm{"RmsNorm", RmsNorm, sizeof(NormShared)};
const Kernel<LayerNormArgs> kLayerNorm{"LayerNorm", LayerNorm};

}  // namespace lockstep::cuda
