#include "ops/cpu/tensor_core_ops.h"

#include "base/check.h"
#include "ops/cpu/portable_ops.h"
#include "ops/cpu/tensor_core_attention.h"
#include "ops/cpu/tensor_core_products.h"
#include "ops/cpu/tensor_core_recurrence.h"
#include "ops/shapes.h"

namespace lockstep::cpu {
namespace {

// What it does not override has one recipe in all arithmetics. Its operands stay float32 and are
// rounded by each product, so a comparison with a GPU also shows that storing them rounded changes
// no bit.
class TensorCoreOps final : public PortableOps {
 public:
  TensorCoreOps(const CpuOptions& options, const VectorKernels& kernels)
      : PortableOps(options, kernels),
        arithmetic_(options.arithmetic),
        delta_kernels_(TensorCoreDeltaKernels(kernels.recurrence)),
        recurrence_(PortableOps::HostThreads(), delta_kernels_),
        products_(*this, options.arithmetic, options.dtype) {
    CHECK(SizeOf(options.dtype) == 2, "tensor cores for {}", NameOf(options.dtype));
  }

  Arithmetic arithmetic() const override { return arithmetic_; }

  void DeltaNet(const DeltaNetInput& input, std::span<const StateSpan> sequences,
                const DeltaNetSpec& spec, Matrix states, std::optional<Matrix> out) override {
    recurrence_.DeltaNet(input, sequences, spec, states, out);
  }

  // No tensor core takes float32, so a cache of that type keeps the portable recipe.
  KvCaches CreateKvCaches(std::span<const KvShape> shapes, int blocks) override {
    KvCaches caches;
    for (const KvShape& shape : shapes) {
      if (shape.dtype == DType::kFloat32) {
        caches.push_back(std::move(PortableOps::CreateKvCaches({&shape, 1}, blocks).front()));
      } else {
        caches.push_back(
            std::make_unique<TensorCoreCache>(recipe::TensorCoreOf(arithmetic_), shape, blocks));
      }
    }
    return caches;
  }

  void Attention(Matrix q, Matrix k, Matrix v, AttentionPlan& plan, const AttentionSpec& spec,
                 Matrix out) override {
    auto* const cache = dynamic_cast<TensorCoreCache*>(&plan.cache);
    if (cache == nullptr) return PortableOps::Attention(q, k, v, plan, spec, out);
    cache->Attention(*this, q, k, v, plan.sequences, spec, out);
  }

  void StoreKv(Matrix k, Matrix v, AttentionPlan& plan, const AttentionSpec& spec) override {
    auto* const cache = dynamic_cast<TensorCoreCache*>(&plan.cache);
    if (cache == nullptr) return PortableOps::StoreKv(k, v, plan, spec);
    cache->StoreKv(*this, k, v, plan.sequences, spec);
  }

  void StoreIndexKeys(Matrix k, AttentionPlan& plan, const IndexerSpec& spec) override {
    auto* const cache = dynamic_cast<TensorCoreCache*>(&plan.cache);
    if (cache == nullptr) return PortableOps::StoreIndexKeys(k, plan, spec);
    cache->index().Store(*this, k, plan.sequences, spec);
  }

  void ChooseKeys(Matrix q, std::optional<Matrix> weights, AttentionPlan& plan,
                  const IndexerSpec& spec, Matrix chosen) override {
    auto* const cache = dynamic_cast<TensorCoreCache*>(&plan.cache);
    if (cache == nullptr) return PortableOps::ChooseKeys(q, weights, plan, spec, chosen);
    cache->ChooseKeys(*this, q, weights, plan.sequences, spec, chosen);
  }

  std::unique_ptr<Weight> CreateWeight(const HostMatrix& source,
                                       Quantization quantization) override {
    return products_.CreateWeight(source, quantization);
  }

  std::int64_t WeightBytes(const HostMatrix& source, Quantization /*quantization*/) const override {
    return TensorCoreProducts::WeightBytes(source);
  }

  void Embed(const Weight& table, std::span<const TokenId> tokens, Matrix out) override {
    products_.Embed(table, tokens, out);
  }

  void Linear(Matrix x, std::span<const Projection> projections) override {
    products_.Linear(x, projections);
  }

  void LinearHeads(Matrix x, std::span<const std::unique_ptr<Weight>> heads, Matrix out) override {
    CheckHeadProducts(x, heads, out);
    const int count = Count(heads);
    for (int head = 0; head < count; ++head) {
      const Projection product{.weight = heads[head].get(), .out = out.EveryNthRow(head, count)};
      products_.Linear(x.EveryNthRow(head, count), {&product, 1});
    }
  }

  void AddExperts(Matrix x, const Routing& routing, const Experts& experts, Matrix out) override {
    products_.AddExperts(x, routing, experts, out);
  }

 private:
  Arithmetic arithmetic_;
  RecurrenceKernels delta_kernels_;
  Recurrence recurrence_;
  TensorCoreProducts products_;
};

}  // namespace

std::unique_ptr<Ops> CreateTensorCoreOps(const CpuOptions& options, const VectorKernels& kernels) {
  return std::make_unique<TensorCoreOps>(options, kernels);
}

}  // namespace lockstep::cpu
