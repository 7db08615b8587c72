#include "ops/cuda/self_check.h"

#include <algorithm>
#include <array>
#include <map>
#include <string_view>
#include <vector>

#include <fmt/format.h>

#include "base/error.h"
#include "base/rank_fault.h"
#include "ops/cpu/cpu_ops.h"
#include "ops/cuda/kernels/sampling.h"
#include "ops/cuda/mma_products.h"
#include "ops/self_check/cases.h"
#include "ops/weight_format.h"

namespace lockstep::cuda {
namespace {

using self_check::Recorder;
using self_check::Storage;

std::string RemedyFor(Arithmetic arithmetic) {
  return fmt::format("Use {}, and report this with the driver's version.",
                     arithmetic == Arithmetic::kPortable ? "--device cpu" : "--numerics portable");
}

// The third step is a replay, with fewer rows than were captured.
void RunReplay(Recorder& recorder) {
  for (const int rows : {4, 4, 3}) {
    const Matrix x = recorder.Random(rows, 40);
    const Matrix out = recorder.Random(4, 40);
    recorder.ops().Add(x, out.Rows(0, rows));
    recorder.ops().Glu(kSwiGlu, x, out.Rows(0, rows), out.Rows(0, rows));
    recorder.Record("a step that recurs", out);
  }
}

}  // namespace

SelfCheck::SelfCheck(Ops& gpu, Launcher& launcher, const CudaOptions& options)
    : gpu_(gpu),
      launcher_(launcher),
      scalar_(options.self_check
                  ? cpu::CreateCpuOps({.dtype = options.dtype, .arithmetic = gpu.arithmetic()})
                  : nullptr) {}

void SelfCheck::CheckCommon() {
  CheckOnce("the common operations", [](Recorder& recorder) {
    const std::array storages{Storage{DType::kFloat32}};
    RunRows(recorder, 2, 36);
    RunRows(recorder, 2, 600);
    RunOperandRows(recorder, 3, 36);
    RunReplay(recorder);
    RunCausalConv(recorder, {.channels = 20, .width = 3, .dilation = 2}, 6);
    RunMixture(recorder,
               {.storages = storages, .shared = false, .normalize = false, .clamped = true},
               std::array{3});
    RunMixture(recorder, {.storages = storages}, std::array{2});
    RunMixture(recorder, {.storages = storages, .experts = 6, .sigmoid_groups = 3, .gated = false},
               std::array{2});
    RunSampling(recorder, 12, 1100);
    RunSampling(recorder, 2, kSliceTokens + 100);
  });
}

void SelfCheck::CheckWeight(const HostMatrix& source, Quantization quantization) {
  // These make three spans, of which the last ends within a step.
  constexpr int kInputs = 1060;
  const recipe::WeightFormat format = recipe::FormatFor(source, quantization);
  Storage storage{source.dtype, quantization, source.encoding};
  if (storage.encoding) storage.encoding->group_inputs = format.group;
  const std::string kind = fmt::format(
      "weights of format {} with scales of type {} for {} inputs{}{}", ToIndex(format.format),
      ToIndex(format.scale_type), format.group, format.has_zero_points ? ", zero points" : "",
      source.encoding && source.encoding->has_input_order ? ", an order" : "");
  CheckOnce(kind, [&](Recorder& recorder) {
    if (gpu_.arithmetic() == Arithmetic::kPortable) {
      RunProducts(recorder, storage, 35, kInputs, std::array{3, 35});
      return;
    }
    // These reach every shape of block, and each of its warps.
    static_assert(std::max(2 * 49 * 330, 2 * 120 * 134) < mma::kLeastFillingWeights);
    RunProducts(recorder, storage, 19, kInputs, std::array{3});
    RunOperandProducts(recorder, storage, 49, 330, std::array{2, 9});
    RunOperandProducts(recorder, storage, 120, 134, std::array{65});
  });
}

void SelfCheck::CheckCache(const KvShape& shape) {
  // The chunk crosses the edge of a span of keys, or on tensor cores that of a segment.
  const int edge = gpu_.arithmetic() == Arithmetic::kPortable ? 128 : 512;
  self_check::AttentionCase attention{.shape = {.layers = 1,
                                                .kv_heads = 1,
                                                .head_dim = shape.head_dim,
                                                .dtype = shape.dtype,
                                                .latent = shape.latent},
                                      .group = 3,
                                      .stored = edge - 18,
                                      .spec = {.scale = 0.25F, .window = 130},
                                      .sinks = true,
                                      .steps = gpu_.arithmetic() != Arithmetic::kPortable};
  const std::string kind = fmt::format("{} heads of {} with values of {}", NameOf(shape.dtype),
                                       shape.head_dim, shape.value_dim());
  CheckOnce(kind, [&](Recorder& recorder) {
    RunAttention(recorder, attention);
    if (shape.latent > 0) RunHeadProducts(recorder, {}, std::array{2, 9});
  });
  if (shape.index.layers == 0) return;

  // The rows choose among more keys than a block scores at once.
  attention.shape.index = {1, shape.index.dim, shape.index.pool};
  attention.stored = 140 * shape.index.pool;
  attention.spec.window.reset();
  attention.chunk = 3;
  attention.top_k = CeilDiv(70, shape.index.pool);
  attention.index_heads = 9;
  CheckOnce(fmt::format("{} and index keys of {} for {}", kind, shape.index.dim, shape.index.pool),
            [&](Recorder& recorder) { RunAttention(recorder, attention); });
}

void SelfCheck::CheckDeltaNet(const DeltaNetShape& shape) {
  DeltaNetShape small = shape;
  small.key_heads = 1;
  small.value_heads = 2;
  CheckOnce(
      fmt::format("states of {} by {} by {}", shape.key_dim, shape.value_dim, shape.conv_width),
      [&](Recorder& recorder) { RunDeltaNet(recorder, small, 6); });
}

void SelfCheck::CheckScan(const ScanShape& shape) {
  CheckOnce(
      fmt::format("scans of {} by {}", shape.state_size, shape.head_dim), [&](Recorder& recorder) {
        RunScan(
            recorder,
            {.groups = 1, .heads = 2, .head_dim = shape.head_dim, .state_size = shape.state_size},
            10);
      });
}

void SelfCheck::CheckOnce(const std::string& kind, const std::function<void(Recorder&)>& work) {
  if (!scalar_ || checking_ || passed_.contains(kind)) return;
  launcher_.Finish();
  std::vector<std::string_view> launched;
  std::map<std::string, std::set<std::string_view>> kernels;  // Behind each outcome.
  checking_ = true;
  launcher_.Trace(&launched);
  const std::shared_ptr<void> restore(nullptr, [this](void*) {
    checking_ = false;
    launcher_.Trace(nullptr);
  });

  std::optional<std::string> operation;
  try {
    operation = self_check::FirstDifference(gpu_, *scalar_, [&](Recorder& recorder) {
      recorder.OnRecord([&](const std::string& name) {
        kernels[name].insert(launched.begin(), launched.end());
        launched.clear();
      });
      work(recorder);
    });
  } catch (const RankFault& fault) {
    throw ConfigError("The GPU failed its self-check, in the kernels {}. {} {}",
                      fmt::join(std::set(launched.begin(), launched.end()), ", "), fault.what(),
                      RemedyFor(gpu_.arithmetic()));
  }
  if (operation) {
    throw ConfigError(
        "{} failed its self-check: {} differs from the scalar recipe, in the kernel{} {}. {}",
        gpu_.Description(), *operation, kernels[*operation].size() == 1 ? "" : "s",
        fmt::join(kernels[*operation], " and "), RemedyFor(gpu_.arithmetic()));
  }
  passed_.insert(kind);
}

}  // namespace lockstep::cuda
