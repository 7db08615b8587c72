#include "ops/cuda/cuda_ops.h"

#include <new>
#include <utility>

#include "base/rank_fault.h"
#include "ops/cuda/device_cache.h"
#include "ops/cuda/exchanger.h"
#include "ops/cuda/head_products.h"
#include "ops/cuda/indexer.h"
#include "ops/cuda/launcher.h"
#include "ops/cuda/mixture.h"
#include "ops/cuda/mma_products.h"
#include "ops/cuda/probe.h"
#include "ops/cuda/products.h"
#include "ops/cuda/recurrence.h"
#include "ops/cuda/rows.h"
#include "ops/cuda/sampler.h"
#include "ops/cuda/self_check.h"
#include "ops/cuda/weights.h"
#include "ops/shapes.h"

namespace lockstep::cuda {
namespace {

class GpuOps final : public CudaOps {
 public:
  GpuOps(std::shared_ptr<Launcher> launcher, const CudaOptions& options)
      : launcher_(std::move(launcher)),
        context_{*launcher_, workspace_, options.wave_bytes, options.arithmetic.value(),
                 options.dtype},
        packer_(context_, options.threads),
        check_(*this, *launcher_, options) {
    check_.CheckCommon();
  }

  std::string Description() const override { return launcher_->gpu().description(); }

  HostMemory Memory() const override { return launcher_->gpu().Memory(); }

  Arithmetic arithmetic() const override { return context_.arithmetic; }

  DType operand_type() const override {
    return context_.uses_tensor_cores() ? context_.dtype : DType::kFloat32;
  }

  ThreadPool& HostThreads() override { return packer_.threads(); }

  Buffer Allocate(std::size_t floats) override {
    DeviceMemory memory = launcher_->Allocate(floats * sizeof(float));
    auto* const data = reinterpret_cast<float*>(memory.get());
    return {data, [memory = std::move(memory)](float*) mutable { memory.reset(); }};
  }

  KvCaches CreateKvCaches(std::span<const KvShape> shapes, int blocks) override {
    for (const KvShape& shape : shapes) check_.CheckCache(shape);
    return DeviceCache::CreateAll(context_, shapes, blocks);
  }

  void Upload(std::span<const float> values, Matrix out) override {
    CheckSize(out, values.size());
    if (IsDense(out)) return launcher_->Upload(std::as_bytes(values), out.data);
    const Matrix dense = DenseRoom(out);
    launcher_->Upload(std::as_bytes(values), dense.data);
    Copy(dense, out);
    Finish();
  }

  void Download(Matrix x, std::span<float> values) override {
    CheckSize(x, values.size());
    const Matrix dense = IsDense(x) ? x : DenseRoom(x);
    if (!IsDense(x)) Copy(x, dense);
    launcher_->Download(dense.data, std::as_writable_bytes(values));
  }

  std::unique_ptr<Weight> CreateWeight(const HostMatrix& source,
                                       Quantization quantization) override {
    check_.CheckWeight(source, quantization);
    return packer_.Create(source, quantization);
  }

  std::int64_t WeightBytes(const HostMatrix& source, Quantization quantization) const override {
    return packer_.Bytes(source, quantization);
  }

  void Embed(const Weight& table, std::span<const TokenId> tokens, Matrix out) override {
    if (context_.uses_tensor_cores()) return mma::Embed(context_, table, tokens, out);
    cuda::Embed(*launcher_, table, tokens, out);
  }

  void GatherRows(Matrix x, std::span<const int> rows, Matrix out) override {
    CheckShape(out, Count(rows), x.cols);
    CopyRows(*launcher_, x, rows, out, {});
  }

  void ScatterRows(Matrix x, std::span<const int> rows, Matrix out) override {
    CheckShape(x, Count(rows), out.cols);
    if (!rows.empty()) CopyRows(*launcher_, x, {}, out, rows);
  }

  void ScatterColumns(Matrix x, std::span<const int> columns, Matrix out) override {
    cuda::ScatterColumns(*launcher_, x, columns, out);
  }

  void Copy(Matrix x, Matrix out) override {
    CheckShape(out, x.rows, x.cols);
    CopyRows(*launcher_, x, {}, out, {});
  }

  void Add(Matrix x, Matrix out) override { MapPairs(*launcher_, kAdd, x, out, out); }

  void Zero(Matrix out) override { MapPairs(*launcher_, kZero, out, out, out); }

  void Scale(const Vector& factors, Matrix x) override {
    CheckShape(x, x.rows, factors.size);
    const Matrix in_every_row{factors.data.get(), x.rows, factors.size, /*stride=*/0};
    Multiply(in_every_row, x, x);
  }

  void Multiply(Matrix factors, Matrix x, Matrix out) override {
    cuda::Multiply(*launcher_, factors, x, out);
  }

  void Map(const Elementwise& function, Matrix x) override { cuda::Map(*launcher_, function, x); }

  void Linear(Matrix x, std::span<const Projection> projections) override {
    if (context_.uses_tensor_cores()) return mma::Linear(context_, x, projections);
    cuda::Linear(context_, x, projections);
  }

  void GatedLinear(Matrix x, const Activation& activation, const Projection& gate,
                   const Projection& up) override {
    if (context_.uses_tensor_cores()) return mma::GatedLinear(context_, x, activation, gate, up);
    Ops::GatedLinear(x, activation, gate, up);
  }

  void LinearHeads(Matrix x, std::span<const std::unique_ptr<Weight>> heads, Matrix out) override {
    cuda::LinearHeads(context_, x, heads, out);
  }

  void LayerNorm(Matrix x, const Vector& gain, const Vector& bias, float epsilon,
                 Matrix out) override {
    cuda::LayerNorm(*launcher_, x, gain, bias, epsilon, out);
  }

  void GroupRmsNorm(Matrix x, int group_size, const Vector& gain, float epsilon,
                    Matrix out) override {
    cuda::RmsNorm(*launcher_, x, group_size, gain, epsilon, out);
  }

  void Glu(const Activation& activation, Matrix gate, Matrix up, Matrix out) override {
    cuda::Glu(*launcher_, activation, gate, up, out);
  }

  void SigmoidGate(Matrix gate, Matrix x, Matrix out) override {
    MapPairs(*launcher_, kSigmoidGate, gate, x, out);
  }

  void Convolve(Matrix x, std::span<const int> offsets, const Vector& base, Matrix deltas,
                Matrix out) override {
    cuda::Convolve(*launcher_, x, offsets, base, deltas, out);
  }

  void Route(Matrix logits, const RouterSpec& spec, const Routing& out) override {
    cuda::Route(*launcher_, logits, spec, out);
  }

  void AddExperts(Matrix x, const Routing& routing, const Experts& experts, Matrix out) override {
    cuda::AddExperts(context_, x, routing, experts, out);
  }

  void MixStreams(Matrix gates, Matrix x, Matrix out) override {
    cuda::MixStreams(*launcher_, gates, x, out);
  }

  void AddToStreams(Matrix y, Matrix weights, Matrix x) override {
    cuda::AddToStreams(*launcher_, y, weights, x);
  }

  void MatchStreams(Matrix a, Matrix b, Matrix out) override {
    cuda::MatchStreams(*launcher_, a, b, out);
  }

  void RopeAngles(const RopeSpec& rope, std::span<const int> positions, Matrix angles) override {
    cuda::RopeAngles(*launcher_, rope, positions, angles);
  }

  void Rotate(Matrix angles, int head_dim, Matrix x) override {
    cuda::Rotate(*launcher_, angles, head_dim, x);
  }

  void Attention(Matrix q, Matrix k, Matrix v, AttentionPlan& plan, const AttentionSpec& spec,
                 Matrix out) override {
    dynamic_cast<DeviceCache&>(plan.cache).Attention(*this, context_, q, k, v, plan, spec, out);
  }

  void StoreKv(Matrix k, Matrix v, AttentionPlan& plan, const AttentionSpec& spec) override {
    dynamic_cast<DeviceCache&>(plan.cache).StoreKv(*this, k, v, plan, spec);
  }

  void StoreIndexKeys(Matrix k, AttentionPlan& plan, const IndexerSpec& spec) override {
    cuda::StoreIndexKeys(*this, *launcher_, k, plan, spec);
  }

  void ChooseKeys(Matrix q, std::optional<Matrix> weights, AttentionPlan& plan,
                  const IndexerSpec& spec, Matrix chosen) override {
    cuda::ChooseKeys(*this, context_, q, weights, plan, spec, chosen);
  }

  void DeltaNet(const DeltaNetInput& input, std::span<const StateSpan> sequences,
                const DeltaNetSpec& spec, Matrix states, std::optional<Matrix> out) override {
    cuda::DeltaNet(context_, input, sequences, spec, states, out);
  }

  void CausalConv(Matrix x, std::span<const StateSpan> sequences, const CausalConvSpec& spec,
                  Matrix states, std::optional<Matrix> out) override {
    cuda::CausalConv(context_, x, sequences, spec, states, out);
  }

  void SelectiveScan(const ScanInput& input, std::span<const StateSpan> sequences,
                     const ScanSpec& spec, Matrix states, std::optional<Matrix> out) override {
    cuda::SelectiveScan(context_, input, sequences, spec, states, out);
  }

  void PrepareDeltaNet(const DeltaNetShape& shape) override { check_.CheckDeltaNet(shape); }
  void PrepareScan(const ScanShape& shape) override { check_.CheckScan(shape); }

  void SampleRows(Matrix logits, std::span<const SampleSpec> specs,
                  std::span<Sample> out) override {
    cuda::SampleRows(context_, logits, specs, out);
  }

  void Finish() override { launcher_->Finish(); }

  LaunchCounts counts() const override { return launcher_->counts(); }

  void Select() override { launcher_->gpu().Select(); }

  void Join(std::unique_ptr<Peers> peers, std::int64_t most_bytes) override {
    launcher_->Join(std::move(peers));
    exchanger_.WarmUp(most_bytes);
  }

  void Exchange(std::span<const Parcels> parcels) override { exchanger_.Exchange(parcels); }

 private:
  static bool IsDense(Matrix x) {
    return x.dtype == DType::kFloat32 && (x.rows <= 1 || x.stride == x.cols);
  }

  Matrix DenseRoom(Matrix like) {
    Matrix dense{nullptr, like.rows, like.cols, like.cols};
    workspace_.Divide([&](Workspace& space) {
      dense.data = space.Take<float>(std::int64_t{like.rows} * like.cols);
    });
    return dense;
  }

  std::shared_ptr<Launcher> launcher_;
  Workspace workspace_{*launcher_};
  Exchanger exchanger_{*launcher_};
  Context context_;
  WeightPacker packer_;
  SelfCheck check_;
};

}  // namespace

int CountGpus(std::string& cause) { return Gpu::CountVisible(cause); }

std::unique_ptr<CudaOps> CreateCudaOps(const CudaOptions& options) {
  constexpr const char* kRemedy =
      "Choose another GPU with CUDA_VISIBLE_DEVICES, or use --device cpu.";
  try {
    auto launcher = std::make_shared<Launcher>(options);
    CudaOptions chosen = options;
    if (!chosen.arithmetic) chosen.arithmetic = ProbeArithmetic(*launcher);
    return std::make_unique<GpuOps>(std::move(launcher), chosen);
  } catch (const RankFault& fault) {
    throw ConfigError("{} {}", fault.what(), kRemedy);
  } catch (const std::bad_alloc&) {
    throw ConfigError("cuda:{} has no memory left. {}", options.index, kRemedy);
  }
}

}  // namespace lockstep::cuda
