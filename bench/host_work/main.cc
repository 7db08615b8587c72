// Prints the CPU time that the CUDA back end spends on one step of decoding, from making its plan
// to finding its graph. It needs no GPU, and leaves out the driver's time. The model has the layers
// and heads of Qwen3-8B, and narrow widths, on which the host's work does not depend.

#include <algorithm>
#include <array>
#include <cstddef>
#include <ctime>
#include <memory>
#include <span>
#include <vector>

#include <fmt/core.h>

#include "base/ids.h"
#include "ops/cuda/cuda_ops.h"
#include "ops/self_check/cases.h"

namespace lockstep::host_work {
namespace {

constexpr int kStreams = 64;
constexpr int kLayers = 36;
constexpr int kHeadDim = 8;
constexpr int kHidden = 32 * kHeadDim;
constexpr KvShape kShape{.layers = kLayers, .kv_heads = 8, .head_dim = kHeadDim};
constexpr int kKvWidth = kShape.kv_heads * kHeadDim;
constexpr int kPoolBlocks = 64;  // The tables repeat them.
constexpr int kSteps = 101;

double MedianStepMilliseconds(Arithmetic arithmetic, int context) {
  const auto ops = cuda::CreateCudaOps({.arithmetic = arithmetic, .self_check = false});
  self_check::Recorder recorder(*ops);
  const auto cache = ops->CreateKvCache(kShape, kPoolBlocks);
  const auto wide = RandomWeight(recorder, {}, kHidden, kHidden);
  const auto narrow = RandomWeight(recorder, {}, kKvWidth, kHidden);
  const Vector gain = recorder.RandomVector(kHidden);
  const Vector head_gain = recorder.RandomVector(kHeadDim);
  const Matrix stream = recorder.Random(kStreams, kHidden);
  const Matrix normed = recorder.RandomOperand(kStreams, kHidden);
  const Matrix inner = recorder.RandomOperand(kStreams, kHidden);
  const Matrix q = recorder.Random(kStreams, kHidden);
  const Matrix k = recorder.Random(kStreams, kKvWidth);
  const Matrix v = recorder.Random(kStreams, kKvWidth);
  const HeadTransform heads{&head_gain, 1e-6F, recorder.Random(kStreams, kHeadDim)};
  const std::array into_stream{Projection{.weight = wide.get(), .out = stream, .accumulate = true}};

  const int each = CeilDiv(context + kSteps, kShape.block_size);
  std::vector<BlockId> blocks(static_cast<std::size_t>(kStreams) * each);
  for (int i = 0; i < Count(blocks); ++i) blocks[i] = BlockId{i % kPoolBlocks};
  std::vector<SequenceSpan> sequences(kStreams);
  for (int i = 0; i < kStreams; ++i) {
    sequences[i] = {1, context, std::span(blocks).subspan(i * each, each)};
  }

  std::vector<double> times;
  for (int step = 0; step < kSteps; ++step) {
    const std::clock_t start = std::clock();
    const auto plan = cache->Plan(sequences);
    for (int layer = 0; layer < kLayers; ++layer) {
      ops->RmsNorm(stream, gain, 1e-6F, normed);
      ops->Linear(normed, std::array{Projection{.weight = wide.get(), .out = q},
                                     Projection{.weight = narrow.get(), .out = k},
                                     Projection{.weight = narrow.get(), .out = v}});
      ops->Attention(q, k, v, *plan, {.layer = layer, .query = heads, .key = heads}, inner);
      ops->Linear(inner, into_stream);
      ops->RmsNorm(stream, gain, 1e-6F, normed);
      ops->GatedLinear(normed, kSwiGlu, {.weight = wide.get(), .out = inner},
                       {.weight = wide.get(), .out = q});
      ops->Linear(inner, into_stream);
    }
    ops->Finish();
    times.push_back(1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
    for (SequenceSpan& sequence : sequences) ++sequence.start;
  }
  std::ranges::sort(times);
  return times[kSteps / 2];
}

}  // namespace
}  // namespace lockstep::host_work

int main() {
  using namespace lockstep;
  for (const Arithmetic arithmetic : {Arithmetic::kPortable, Arithmetic::kHopper}) {
    for (const int context : {1 << 10, 32 << 10}) {
      fmt::print("{}, {} streams at a context of {}: {:.3f} ms\n", NameOf(arithmetic),
                 host_work::kStreams, context,
                 host_work::MedianStepMilliseconds(arithmetic, context));
    }
  }
}
