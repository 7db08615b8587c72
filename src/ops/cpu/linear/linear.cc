#include "ops/cpu/linear/linear.h"

#include <algorithm>
#include <vector>

#include "base/check.h"
#include "ops/cpu/linear/arena.h"
#include "ops/cpu/linear/kernels.h"
#include "ops/cpu/linear/multiplier.h"
#include "ops/cpu/linear/pack.h"
#include "ops/cpu/linear/packed_weight.h"
#include "ops/shapes.h"

namespace lockstep::cpu {
namespace {

Kernels KernelsFor(Isa isa) {
#if defined(__x86_64__)
  if (isa == Isa::kAvx512Bf16) return Avx512Bf16Kernels();
  if (isa == Isa::kAvx512Vnni) return Avx512VnniKernels();
  if (isa == Isa::kAvx512) return Avx512Kernels();
  CHECK(isa == Isa::kAvx2, "no kernels for {}", NameOf(isa));
  return Avx2Kernels();
#else
  if (isa == Isa::kNeonDot) return NeonDotKernels();
  CHECK(isa == Isa::kNeon, "no kernels for {}", NameOf(isa));
  return NeonKernels();
#endif
}

}  // namespace

struct LinearOps::State {
  State(ThreadPool& threads, DType dtype)
      : pool(threads), multiplier(CreateScalarMultiplier(pool, dtype != DType::kFloat32)) {}
  State(ThreadPool& threads, const Kernels& kernels, DType dtype)
      : pool(threads),
        multiplier(CreateVectorMultiplier(pool, kernels, dtype != DType::kFloat32)),
        tiling(kernels.tiling) {
#if defined(__x86_64__)
    quantizers = &recipe::kAvx2Quantizers;
#endif
  }

  ThreadPool& pool;
  std::unique_ptr<Multiplier> multiplier;
  Tiling tiling;
  const recipe::Quantizers* quantizers = &recipe::kPortableQuantizers;
  Arena arena;
  std::vector<Product> products;
  std::vector<DecodedRow> rows = std::vector<DecodedRow>(pool.size());  // For each thread.
};

LinearOps::LinearOps(ThreadPool& pool, Isa isa, DType dtype)
    : state_(isa == Isa::kScalar ? std::make_unique<State>(pool, dtype)
                                 : std::make_unique<State>(pool, KernelsFor(isa), dtype)) {}

LinearOps::LinearOps(ThreadPool& pool, const Kernels& kernels, DType dtype)
    : state_(std::make_unique<State>(pool, kernels, dtype)) {}

LinearOps::~LinearOps() = default;

std::unique_ptr<Weight> LinearOps::CreateWeight(const HostMatrix& source,
                                                Quantization quantization) {
  const Layout layout = LayoutFor(source, quantization, state_->tiling);
  auto weight = std::make_unique<PackedWeight>(
      source, layout, state_->arena.Allocate(PackedWeight::TileBytes(source.outputs, layout)));
  Pack(state_->pool, source, *state_->quantizers, *weight);
  return weight;
}

std::int64_t LinearOps::WeightBytes(const HostMatrix& source, Quantization quantization) const {
  return PackedWeight::Bytes(source, LayoutFor(source, quantization, state_->tiling));
}

void LinearOps::Embed(const Weight& table, std::span<const TokenId> tokens, Matrix out) {
  CheckEmbedding(table, tokens, out);
  const auto& weight = static_cast<const PackedWeight&>(table);
  state_->pool.ParallelFor(out.rows, [&](int row, int thread) {
    const int token = ToIndex(tokens[row]);
    weight.Dequantize(token, state_->rows[thread]);
    const std::vector<float>& values = state_->rows[thread].values;
    const auto order = weight.input_order();
    for (int i = 0; i < out.cols; ++i) out.Row(row)[order.empty() ? i : order[i]] = values[i];
  });
}

void LinearOps::Linear(Matrix x, std::span<const Projection> projections) {
  state_->products.clear();
  for (const Projection& projection : projections) state_->products.push_back({x, projection});
  LinearGrouped(state_->products);
}

void LinearOps::LinearGrouped(std::span<const Product> products) {
  for (const auto& [x, projection] : products) CheckProduct(x, projection);
  state_->multiplier->Multiply(products);
}

}  // namespace lockstep::cpu
