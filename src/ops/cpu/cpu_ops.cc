#include "ops/cpu/cpu_ops.h"

#include <algorithm>
#include <functional>
#include <mutex>
#include <new>
#include <set>
#include <vector>

#include "base/check.h"
#include "base/float_mode.h"
#include "base/thread_pool.h"
#include "ops/cpu/attention.h"
#include "ops/cpu/kernels/kernels.h"
#include "ops/cpu/linear/linear.h"
#include "ops/cpu/mixture.h"
#include "ops/cpu/pages.h"
#include "ops/cpu/parallel.h"
#include "ops/cpu/recurrence.h"
#include "ops/cpu/router.h"
#include "ops/cpu/sampler.h"
#include "ops/cpu/self_check.h"
#include "ops/cpu/tiled_cache.h"
#include "ops/math.h"
#include "ops/shapes.h"

namespace lockstep::cpu {
namespace {

class CpuOps final : public Ops {
 public:
  CpuOps(const CpuOptions& options, const VectorKernels& kernels)
      : isa_(options.isa),
        rows_(kernels.rows),
        sampling_(kernels.sampling),
        pool_(options.threads),
        linear_(pool_, options.isa, options.dtype),
        attention_(pool_, kernels.attention),
        recurrence_(pool_, kernels.delta),
        mixture_(pool_, linear_, kernels.rows),
        samplers_(options.threads, Sampler(kernels.sampling)) {}

  std::string Description() const override {
    return fmt::format("cpu ({}, {} thread{})", NameOf(isa_), pool_.size(),
                       pool_.size() == 1 ? "" : "s");
  }

  HostMemory Memory() const override { return ReadHostMemory(); }

  ThreadPool& HostThreads() override { return pool_; }

  Buffer Allocate(std::size_t floats) override {
    // A model has hundreds of short vectors, which need no mapping each.
    constexpr std::size_t kLeastMapped = 16384;
    constexpr std::align_val_t kAligned{kCacheLine};
    if (floats < kLeastMapped) {
      return {static_cast<float*>(operator new(floats * sizeof(float), kAligned)),
              [](float* data) { operator delete(data, kAligned); }};
    }
    auto pages = std::make_shared<Pages>(floats * sizeof(float));
    return {reinterpret_cast<float*>(pages->data()), [pages](float*) mutable { pages.reset(); }};
  }

  KvCaches CreateKvCaches(std::span<const KvShape> shapes, int blocks) override {
    return TiledCache::CreateAll(shapes, blocks);
  }

  void Upload(std::span<const float> values, Matrix out) override {
    CheckSize(out, values.size());
    for (int row = 0; row < out.rows; ++row) {
      std::copy_n(values.data() + std::ptrdiff_t{row} * out.cols, out.cols, out.Row(row));
    }
  }

  void Download(Matrix x, std::span<float> values) override {
    CheckSize(x, values.size());
    for (int row = 0; row < x.rows; ++row) {
      std::copy_n(x.Row(row), x.cols, values.data() + std::ptrdiff_t{row} * x.cols);
    }
  }

  std::unique_ptr<Weight> CreateWeight(const HostMatrix& source,
                                       Quantization quantization) override {
    const StandardFloatMode float_mode;
    return linear_.CreateWeight(source, quantization);
  }

  std::int64_t WeightBytes(const HostMatrix& source, Quantization quantization) const override {
    return linear_.WeightBytes(source, quantization);
  }

  void Embed(const Weight& table, std::span<const TokenId> tokens, Matrix out) override {
    const StandardFloatMode float_mode;
    linear_.Embed(table, tokens, out);
  }

  void Linear(Matrix x, std::span<const Projection> projections) override {
    const StandardFloatMode float_mode;
    linear_.Linear(x, projections);
  }

  void AddExperts(Matrix x, const Routing& routing, const Experts& experts, Matrix out) override {
    const StandardFloatMode float_mode;
    mixture_.Run(x, routing, experts, out);
  }

  // The rest compute only inside the pool's tasks, which have the standard float mode.

  void Route(Matrix logits, const RouterSpec& spec, const Routing& out) override {
    cpu::Route(pool_, sampling_, logits, spec, out);
  }

  void GatherRows(Matrix x, std::span<const int> rows, Matrix out) override {
    CheckShape(out, Count(rows), x.cols);
    ForEachItem(pool_, out.rows, x.cols / 2, [&](int row, int) {
      CHECK(rows[row] >= 0 && rows[row] < x.rows, "row {} of {}", rows[row], x.rows);
      std::copy_n(x.Row(rows[row]), x.cols, out.Row(row));
    });
  }

  void ScatterRows(Matrix x, std::span<const int> rows, Matrix out) override {
    CheckShape(x, Count(rows), out.cols);
    ForEachItem(pool_, x.rows, x.cols / 2, [&](int row, int) {
      CHECK(rows[row] >= 0 && rows[row] < out.rows, "row {} of {}", rows[row], out.rows);
      std::copy_n(x.Row(row), x.cols, out.Row(rows[row]));
    });
  }

  void Copy(Matrix x, Matrix out) override {
    CheckShape(out, x.rows, x.cols);
    ForEachItem(pool_, x.rows, x.cols / 2,
                [&](int row, int) { std::copy_n(x.Row(row), x.cols, out.Row(row)); });
  }

  void Add(Matrix x, Matrix out) override {
    CheckShape(out, x.rows, x.cols);
    ForEachItem(pool_, x.rows, x.cols / 2,
                [&](int row, int) { rows_.add_scaled(x.Row(row), 1, x.cols, out.Row(row)); });
  }

  void Zero(Matrix out) override {
    ForEachItem(pool_, out.rows, out.cols / 2,
                [&](int row, int) { std::fill_n(out.Row(row), out.cols, 0.0F); });
  }

  // A lone product has the same bits under every instruction set.
  void Scale(const Vector& factors, Matrix x) override {
    CheckShape(x, x.rows, factors.size);
    ForEachItem(pool_, x.rows, x.cols, [&](int row, int) {
      float* const values = x.Row(row);
      std::transform(values, values + x.cols, factors.data.get(), values, std::multiplies());
    });
  }

  void RmsNorm(Matrix x, const Vector& gain, float epsilon, Matrix out) override {
    CheckNorm(x, gain, out);
    ForEachItem(pool_, x.rows, x.cols, [&](int row, int) {
      for (int at = 0; at < x.cols; at += gain.size) {
        rows_.rms_norm(x.Row(row) + at, gain.data.get(), gain.size, epsilon, out.Row(row) + at);
      }
    });
  }

  void Glu(const Activation& activation, Matrix gate, Matrix up, Matrix out) override {
    CheckShape(gate, out.rows, out.cols);
    CheckShape(up, out.rows, out.cols);
    ForEachItem(pool_, out.rows, 2 * out.cols, [&](int row, int) {
      rows_.Glu(activation, gate.Row(row), up.Row(row), out.cols, out.Row(row));
    });
  }

  void SigmoidGate(Matrix gate, Matrix x, Matrix out) override {
    CheckShape(gate, out.rows, out.cols);
    CheckShape(x, out.rows, out.cols);
    ForEachItem(pool_, out.rows, 2 * out.cols, [&](int row, int) {
      rows_.sigmoid_gate(gate.Row(row), x.Row(row), out.cols, out.Row(row));
    });
  }

  void RopeAngles(const RopeSpec& rope, std::span<const int> positions, Matrix angles) override {
    const int pairs = Count(rope.frequencies);
    CheckShape(angles, Count(positions), 2 * pairs);
    ForEachItem(pool_, angles.rows, 64 * pairs, [&](int row, int) {
      for (int i = 0; i < pairs; ++i) {
        const auto [sin, cos] =
            math::SinCos(static_cast<float>(positions[row]) * rope.frequencies[i]);
        angles.Row(row)[i] = static_cast<float>(cos) * rope.magnitude;
        angles.Row(row)[pairs + i] = static_cast<float>(sin) * rope.magnitude;
      }
    });
  }

  void Rotate(Matrix angles, int head_dim, Matrix x) override {
    CheckRotation(angles, head_dim, x);
    ForEachItem(pool_, x.rows, x.cols / 2, [&](int row, int) {
      for (int at = 0; at < x.cols; at += head_dim) {
        rows_.rotate(angles.Row(row), angles.cols / 2, x.Row(row) + at);
      }
    });
  }

  void Attention(Matrix q, Matrix k, Matrix v, std::span<const SequenceSpan> sequences,
                 const AttentionSpec& spec, KvCache& cache, Matrix out) override {
    attention_.Run(q, k, v, sequences, spec, dynamic_cast<TiledCache&>(cache), out);
  }

  void StoreKv(Matrix k, Matrix v, std::span<const SequenceSpan> sequences, int layer,
               KvCache& cache) override {
    attention_.Store(k, v, sequences, layer, dynamic_cast<TiledCache&>(cache));
  }

  void DeltaNet(const DeltaNetInput& input, std::span<const StateSpan> sequences,
                const DeltaNetSpec& spec, Matrix states, std::optional<Matrix> out) override {
    recurrence_.Run(input, sequences, spec, states, out);
  }

  void SampleRows(Matrix logits, std::span<const SampleSpec> specs,
                  std::span<Sample> out) override {
    CHECK(Count(specs) == logits.rows && Count(out) == logits.rows,
          "{} specs and {} results for {} rows", specs.size(), out.size(), logits.rows);
    ForEachItem(pool_, logits.rows, 2 * logits.cols, [&](int row, int thread) {
      out[row] = samplers_[thread].Run(std::span(logits.Row(row), logits.cols), specs[row]);
    });
  }

 private:
  Isa isa_;
  const RowKernels& rows_;
  const SamplingKernels& sampling_;
  ThreadPool pool_;
  LinearOps linear_;
  PagedAttention attention_;
  Recurrence recurrence_;
  Mixture mixture_;
  std::vector<Sampler> samplers_;  // For each thread.
};

// The promise must hold on hardware that no test has run on, and under any compiler.
void CheckOnce(Isa isa, DType dtype) {
  static std::mutex mutex;
  static std::set<std::pair<Isa, DType>> passed;
  const std::lock_guard lock(mutex);
  if (isa == Isa::kScalar || passed.contains({isa, dtype})) return;
  CpuOps tested({.isa = isa, .dtype = dtype}, VectorKernelsFor(isa));
  CpuOps scalar({.dtype = dtype}, kScalarVectorKernels);
  RequireSameBits(tested, scalar);
  passed.emplace(isa, dtype);
}

}  // namespace

std::unique_ptr<Ops> CreateCpuOps(const CpuOptions& options) {
  CheckOnce(options.isa, options.dtype);
  return CreateCpuOps(options, VectorKernelsFor(options.isa));
}

std::unique_ptr<Ops> CreateCpuOps(const CpuOptions& options, const VectorKernels& kernels) {
  return std::make_unique<CpuOps>(options, kernels);
}

}  // namespace lockstep::cpu
