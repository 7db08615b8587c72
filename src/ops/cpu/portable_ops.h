#pragma once

#include <memory>
#include <vector>

#include "base/thread_pool.h"
#include "ops/cpu/attention.h"
#include "ops/cpu/cpu_ops.h"
#include "ops/cpu/indexer.h"
#include "ops/cpu/kernels/kernels.h"
#include "ops/cpu/linear/linear.h"
#include "ops/cpu/mixture.h"
#include "ops/cpu/recurrence.h"
#include "ops/cpu/sampler.h"

namespace lockstep::cpu {

// The portable arithmetic on a CPU.
class PortableOps : public Ops {
 public:
  PortableOps(const CpuOptions& options, const VectorKernels& kernels);

  std::string Description() const override;
  HostMemory Memory() const override;
  Arithmetic arithmetic() const override { return Arithmetic::kPortable; }
  ThreadPool& HostThreads() override;
  Buffer Allocate(std::size_t floats) override;
  KvCaches CreateKvCaches(std::span<const KvShape> shapes, int blocks) override;
  void Upload(std::span<const float> values, Matrix out) override;
  void Download(Matrix x, std::span<float> values) override;
  std::unique_ptr<Weight> CreateWeight(const HostMatrix& source,
                                       Quantization quantization) override;
  std::int64_t WeightBytes(const HostMatrix& source, Quantization quantization) const override;
  void Embed(const Weight& table, std::span<const TokenId> tokens, Matrix out) override;
  void Linear(Matrix x, std::span<const Projection> projections) override;
  void LinearHeads(Matrix x, std::span<const std::unique_ptr<Weight>> heads, Matrix out) override;
  void AddExperts(Matrix x, const Routing& routing, const Experts& experts, Matrix out) override;
  void Route(Matrix logits, const RouterSpec& spec, const Routing& out) override;
  void GatherRows(Matrix x, std::span<const int> rows, Matrix out) override;
  void ScatterRows(Matrix x, std::span<const int> rows, Matrix out) override;
  void Copy(Matrix x, Matrix out) override;
  void Add(Matrix x, Matrix out) override;
  void Zero(Matrix out) override;
  void Scale(const Vector& factors, Matrix x) override;
  void LayerNorm(Matrix x, const Vector& gain, const Vector& bias, float epsilon,
                 Matrix out) override;
  void Multiply(Matrix factors, Matrix x, Matrix out) override;
  void Map(const Elementwise& function, Matrix x) override;
  void GroupRmsNorm(Matrix x, int group_size, const Vector& gain, float epsilon,
                    Matrix out) override;
  void Glu(const Activation& activation, Matrix gate, Matrix up, Matrix out) override;
  void SigmoidGate(Matrix gate, Matrix x, Matrix out) override;
  void Convolve(Matrix x, std::span<const int> offsets, const Vector& base, Matrix deltas,
                Matrix out) override;
  void MixStreams(Matrix gates, Matrix x, Matrix out) override;
  void AddToStreams(Matrix y, Matrix weights, Matrix x) override;
  void MatchStreams(Matrix a, Matrix b, Matrix out) override;
  void RopeAngles(const RopeSpec& rope, std::span<const int> positions, Matrix angles) override;
  void Rotate(Matrix angles, int head_dim, Matrix x) override;
  void Attention(Matrix q, Matrix k, Matrix v, AttentionPlan& plan, const AttentionSpec& spec,
                 Matrix out) override;
  void StoreKv(Matrix k, Matrix v, AttentionPlan& plan, const AttentionSpec& spec) override;
  void StoreIndexKeys(Matrix k, AttentionPlan& plan, const IndexerSpec& spec) override;
  void ChooseKeys(Matrix q, std::optional<Matrix> weights, AttentionPlan& plan,
                  const IndexerSpec& spec, Matrix chosen) override;
  void DeltaNet(const DeltaNetInput& input, std::span<const StateSpan> sequences,
                const DeltaNetSpec& spec, Matrix states, std::optional<Matrix> out) override;
  void CausalConv(Matrix x, std::span<const StateSpan> sequences, const CausalConvSpec& spec,
                  Matrix states, std::optional<Matrix> out) override;
  void SelectiveScan(const ScanInput& input, std::span<const StateSpan> sequences,
                     const ScanSpec& spec, Matrix states, std::optional<Matrix> out) override;
  void SampleRows(Matrix logits, std::span<const SampleSpec> specs, std::span<Sample> out) override;

 private:
  Isa isa_;
  const RowKernels& rows_;
  const SamplingKernels& sampling_;
  ThreadPool pool_;
  LinearOps linear_;
  PagedAttention attention_;
  Indexer indexer_;
  Recurrence recurrence_;
  Mixture mixture_;
  std::vector<Sampler> samplers_;  // For each thread.
};

}  // namespace lockstep::cpu
