#include "ops/cpu/self_check.h"

#include <array>
#include <functional>
#include <string_view>

#include <fmt/core.h>

#include "base/error.h"
#include "ops/self_check/cases.h"

namespace lockstep::cpu {

// The shapes are ragged, and just large enough to cross a span, since every start waits for this.
void RequireSameBits(Ops& tested, Ops& scalar) {
  using enum DType;
  using self_check::Recorder;
  using self_check::Storage;
  const auto compare = [&](std::string_view variant, const std::function<void(Recorder&)>& work) {
    const auto operation = FirstDifference(tested, scalar, work);
    if (!operation) return;
    throw ConfigError(
        "The kernels of {} failed their self-check: {}{} differs from the scalar recipe. Set "
        "LOCKSTEP_ISA to a plainer instruction set (avx2 or scalar), and report this with the "
        "model of the CPU.",
        tested.Description(), *operation, variant);
  };
  const auto compare_products = [&](std::string_view format, const Storage& storage) {
    compare(fmt::format(" with {} weights", format),
            [&](Recorder& recorder) { RunProducts(recorder, storage, 20, 576, std::array{1, 7}); });
  };

  compare("", [](Recorder& recorder) { RunRows(recorder, 2, 36); });
  for (const DType dtype : {kFloat32, kFloat16, kBFloat16})
    compare_products(NameOf(dtype), {dtype});
  compare_products("int8", {kBFloat16, Quantization::kInt8});
  compare_products("int4", {kBFloat16, Quantization::kInt4});
  for (const DType dtype : {kFloat32, kFloat16, kBFloat16, kFloat8E4M3, kFloat8E5M2}) {
    const KvShape shape{.layers = 1, .kv_heads = 1, .head_dim = 24, .dtype = dtype};
    compare(fmt::format(" over a {} cache", NameOf(dtype)), [&](Recorder& recorder) {
      RunAttention(recorder, {.shape = shape, .stored = 125, .chunk = 5});
      const KvShape indexed{1, 1, 20, 16, dtype, /*latent=*/16, {.layers = 1, .dim = 12}};
      RunAttention(recorder,
                   {.shape = indexed, .stored = 12, .chunk = 1, .top_k = 5, .index_heads = 2});
    });
  }
  compare("", [](Recorder& recorder) {
    RunDeltaNet(recorder,
                {.key_heads = 1, .value_heads = 1, .key_dim = 20, .value_dim = 40, .conv_width = 4},
                3);
    RunCausalConv(recorder, {.channels = 20, .width = 3, .dilation = 2}, 3);
    RunScan(recorder, {.groups = 1, .heads = 1, .head_dim = 20, .state_size = 36}, 3);
    RunMixture(recorder,
               {.storages = std::array{Storage{kFloat32}},
                .experts = 3,
                .hidden = 20,
                .width = 20,
                .shared = false,
                .normalize = false,
                .clamped = true},
               std::array{3});
    RunMixture(recorder,
               {.storages = std::array{Storage{kFloat32}},
                .experts = 6,
                .hidden = 4,
                .width = 4,
                .sigmoid_groups = 3,
                .gated = false},
               std::array{3});
    RunSampling(recorder, 12, 150);
  });
}

}  // namespace lockstep::cpu
