#include "ops/cpu/portable_ops.h"

#include <algorithm>
#include <functional>
#include <new>

#include "base/check.h"
#include "base/float_mode.h"
#include "ops/cpu/pages.h"
#include "ops/cpu/parallel.h"
#include "ops/cpu/router.h"
#include "ops/cpu/streams.h"
#include "ops/cpu/tiled_cache.h"
#include "ops/math.h"
#include "ops/shapes.h"

namespace lockstep::cpu {

PortableOps::PortableOps(const CpuOptions& options, const VectorKernels& kernels)
    : isa_(options.isa),
      rows_(kernels.rows),
      sampling_(kernels.sampling),
      pool_(options.threads),
      linear_(pool_, options.isa, options.dtype),
      attention_(pool_, kernels.attention),
      indexer_(pool_, kernels.attention),
      recurrence_(pool_, kernels.recurrence),
      mixture_(pool_, linear_, kernels.rows),
      samplers_(options.threads, Sampler(kernels.sampling)) {}

std::string PortableOps::Description() const {
  return fmt::format("cpu ({}, {} thread{})", NameOf(isa_), pool_.size(),
                     pool_.size() == 1 ? "" : "s");
}

HostMemory PortableOps::Memory() const { return ReadHostMemory(); }

ThreadPool& PortableOps::HostThreads() { return pool_; }

Buffer PortableOps::Allocate(std::size_t floats) {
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

KvCaches PortableOps::CreateKvCaches(std::span<const KvShape> shapes, int blocks) {
  return TiledCache::CreateAll(shapes, blocks);
}

void PortableOps::Upload(std::span<const float> values, Matrix out) {
  CheckSize(out, values.size());
  for (int row = 0; row < out.rows; ++row) {
    std::copy_n(values.data() + std::ptrdiff_t{row} * out.cols, out.cols, out.Row(row));
  }
}

void PortableOps::Download(Matrix x, std::span<float> values) {
  CheckSize(x, values.size());
  for (int row = 0; row < x.rows; ++row) {
    std::copy_n(x.Row(row), x.cols, values.data() + std::ptrdiff_t{row} * x.cols);
  }
}

std::unique_ptr<Weight> PortableOps::CreateWeight(const HostMatrix& source,
                                                  Quantization quantization) {
  const StandardFloatMode float_mode;
  return linear_.CreateWeight(source, quantization);
}

std::int64_t PortableOps::WeightBytes(const HostMatrix& source, Quantization quantization) const {
  return linear_.WeightBytes(source, quantization);
}

void PortableOps::Embed(const Weight& table, std::span<const TokenId> tokens, Matrix out) {
  const StandardFloatMode float_mode;
  linear_.Embed(table, tokens, out);
}

void PortableOps::Linear(Matrix x, std::span<const Projection> projections) {
  const StandardFloatMode float_mode;
  linear_.Linear(x, projections);
}

void PortableOps::LinearHeads(Matrix x, std::span<const std::unique_ptr<Weight>> heads,
                              Matrix out) {
  CheckHeadProducts(x, heads, out);
  // The heads of a wave have their inputs prepared together.
  constexpr std::int64_t kWaveFloats = 4 << 20;
  const int count = Count(heads);
  const std::int64_t head_floats = std::max(std::int64_t{x.rows} / count * x.cols, std::int64_t{1});
  const StandardFloatMode float_mode;
  std::vector<Product> products;
  for (int head = 0; head < count; ++head) {
    products.push_back({x.EveryNthRow(head, count),
                        {.weight = heads[head].get(), .out = out.EveryNthRow(head, count)}});
    if (head + 1 < count && (Count(products) + 1) * head_floats <= kWaveFloats) continue;
    linear_.LinearGrouped(products);
    products.clear();
  }
}

void PortableOps::AddExperts(Matrix x, const Routing& routing, const Experts& experts, Matrix out) {
  const StandardFloatMode float_mode;
  mixture_.Run(x, routing, experts, out);
}

// The rest compute only inside the pool's tasks, which have the standard float mode.

void PortableOps::Route(Matrix logits, const RouterSpec& spec, const Routing& out) {
  cpu::Route(pool_, rows_, sampling_, logits, spec, out);
}

void PortableOps::GatherRows(Matrix x, std::span<const int> rows, Matrix out) {
  CheckShape(out, Count(rows), x.cols);
  ForEachItem(pool_, out.rows, x.cols / 2, [&](int row, int) {
    CHECK(rows[row] >= 0 && rows[row] < x.rows, "row {} of {}", rows[row], x.rows);
    std::copy_n(x.Row(rows[row]), x.cols, out.Row(row));
  });
}

void PortableOps::ScatterRows(Matrix x, std::span<const int> rows, Matrix out) {
  CheckShape(x, Count(rows), out.cols);
  ForEachItem(pool_, x.rows, x.cols / 2, [&](int row, int) {
    CHECK(rows[row] >= 0 && rows[row] < out.rows, "row {} of {}", rows[row], out.rows);
    std::copy_n(x.Row(row), x.cols, out.Row(rows[row]));
  });
}

void PortableOps::Copy(Matrix x, Matrix out) {
  CheckShape(out, x.rows, x.cols);
  ForEachItem(pool_, x.rows, x.cols / 2,
              [&](int row, int) { std::copy_n(x.Row(row), x.cols, out.Row(row)); });
}

void PortableOps::Add(Matrix x, Matrix out) {
  CheckShape(out, x.rows, x.cols);
  ForEachItem(pool_, x.rows, x.cols / 2,
              [&](int row, int) { rows_.add_scaled(x.Row(row), 1, x.cols, out.Row(row)); });
}

void PortableOps::Zero(Matrix out) {
  ForEachItem(pool_, out.rows, out.cols / 2,
              [&](int row, int) { std::fill_n(out.Row(row), out.cols, 0.0F); });
}

// A lone product has the same bits under every instruction set.
void PortableOps::Scale(const Vector& factors, Matrix x) {
  CheckShape(x, x.rows, factors.size);
  ForEachItem(pool_, x.rows, x.cols, [&](int row, int) {
    float* const values = x.Row(row);
    std::transform(values, values + x.cols, factors.data.get(), values, std::multiplies());
  });
}

void PortableOps::LayerNorm(Matrix x, const Vector& gain, const Vector& bias, float epsilon,
                            Matrix out) {
  CheckLayerNorm(x, gain, bias, out);
  ForEachItem(pool_, x.rows, 2 * x.cols, [&](int row, int) {
    rows_.layer_norm(x.Row(row), gain.data.get(), bias.data.get(), x.cols, epsilon, out.Row(row));
  });
}

void PortableOps::Multiply(Matrix factors, Matrix x, Matrix out) {
  CheckFactors(factors, x, out);
  ForEachItem(pool_, x.rows, x.cols, [&](int row, int) {
    rows_.multiply(factors.Row(row), x.cols / factors.cols, x.Row(row), x.cols, out.Row(row));
  });
}

// One row of logits is worth sharing among the threads.
void PortableOps::Map(const Elementwise& function, Matrix x) {
  constexpr int kPiece = 16384;
  const int pieces = CeilDiv(x.cols, kPiece);
  ForEachItem(pool_, x.rows * pieces, 2 * std::min(x.cols, kPiece), [&](int item, int) {
    const int first = item % pieces * kPiece;
    rows_.map(function, std::min(x.cols - first, kPiece), x.Row(item / pieces) + first);
  });
}

void PortableOps::GroupRmsNorm(Matrix x, int group_size, const Vector& gain, float epsilon,
                               Matrix out) {
  CheckNorm(x, group_size, gain, out);
  ForEachItem(pool_, x.rows, x.cols, [&](int row, int) {
    for (int at = 0; at < x.cols; at += group_size) {
      rows_.rms_norm(x.Row(row) + at, gain.data.get() + at % gain.size, group_size, epsilon,
                     out.Row(row) + at);
    }
  });
}

void PortableOps::Glu(const Activation& activation, Matrix gate, Matrix up, Matrix out) {
  CheckShape(gate, out.rows, out.cols);
  CheckShape(up, out.rows, out.cols);
  ForEachItem(pool_, out.rows, 2 * out.cols, [&](int row, int) {
    rows_.Glu(activation, gate.Row(row), up.Row(row), out.cols, out.Row(row));
  });
}

void PortableOps::SigmoidGate(Matrix gate, Matrix x, Matrix out) {
  CheckShape(gate, out.rows, out.cols);
  CheckShape(x, out.rows, out.cols);
  ForEachItem(pool_, out.rows, 2 * out.cols, [&](int row, int) {
    rows_.sigmoid_gate(gate.Row(row), x.Row(row), out.cols, out.Row(row));
  });
}

// Each sum and product is rounded by itself, so every instruction set gives the same bits.
void PortableOps::Convolve(Matrix x, std::span<const int> offsets, const Vector& base,
                           Matrix deltas, Matrix out) {
  CheckConvolution(x, offsets, base, deltas, out);
  const int taps = base.size / x.cols;
  const int groups = deltas.cols / taps;
  const int group_size = x.cols / groups;
  ForEachItem(pool_, x.rows, base.size, [&](int row, int) {
    float* const sums = out.Row(row);
    std::fill_n(sums, x.cols, 0.0F);
    for (int tap = 0; tap < std::min(taps, offsets[row] + 1); ++tap) {
      const float* const weights = base.data.get() + std::ptrdiff_t{tap} * x.cols;
      const float* const values = x.Row(row - tap);
      for (int group = 0; group < groups; ++group) {
        const float delta = deltas.Row(row)[tap * groups + group];
        for (int col = group * group_size; col < (group + 1) * group_size; ++col) {
          sums[col] += (weights[col] + delta) * values[col];
        }
      }
    }
  });
}

void PortableOps::MixStreams(Matrix gates, Matrix x, Matrix out) {
  cpu::MixStreams(pool_, rows_, gates, x, out);
}

void PortableOps::AddToStreams(Matrix y, Matrix weights, Matrix x) {
  cpu::AddToStreams(pool_, rows_, y, weights, x);
}

void PortableOps::MatchStreams(Matrix a, Matrix b, Matrix out) {
  cpu::MatchStreams(pool_, rows_, a, b, out);
}

void PortableOps::RopeAngles(const RopeSpec& rope, std::span<const int> positions, Matrix angles) {
  const int pairs = Count(rope.frequencies);
  CheckShape(angles, Count(positions), 2 * pairs);
  ForEachItem(pool_, angles.rows, 64 * pairs, [&](int row, int) {
    const float magnitude = rope.magnitude * rope.growth.At(positions[row]);
    for (int i = 0; i < pairs; ++i) {
      const auto [sin, cos] =
          math::SinCos(static_cast<float>(positions[row]) * rope.frequencies[i]);
      angles.Row(row)[i] = static_cast<float>(cos) * magnitude;
      angles.Row(row)[pairs + i] = static_cast<float>(sin) * magnitude;
    }
  });
}

void PortableOps::Rotate(Matrix angles, int head_dim, Matrix x) {
  CheckRotation(angles, head_dim, x);
  ForEachItem(pool_, x.rows, x.cols / 2, [&](int row, int) {
    for (int at = 0; at < x.cols; at += head_dim) {
      rows_.rotate(angles.Row(row), angles.cols / 2, x.Row(row) + at);
    }
  });
}

void PortableOps::Attention(Matrix q, Matrix k, Matrix v, AttentionPlan& plan,
                            const AttentionSpec& spec, Matrix out) {
  auto& cache = dynamic_cast<TiledCache&>(plan.cache);
  TransformHeads(*this, spec.query, cache.shape().head_dim, q);
  if (k.cols > 0) PortableOps::StoreKv(k, v, plan, spec);
  attention_.Run(q, plan.sequences, spec, cache, out);
  TransformResult(*this, spec, out);
}

void PortableOps::StoreKv(Matrix k, Matrix v, AttentionPlan& plan, const AttentionSpec& spec) {
  auto& cache = dynamic_cast<TiledCache&>(plan.cache);
  TransformHeads(*this, spec.key, cache.shape().head_dim, k);
  TransformHeads(*this, spec.value, cache.shape().head_dim, v);
  attention_.Store(k, v, plan.sequences, spec.layer, cache);
}

void PortableOps::StoreIndexKeys(Matrix k, AttentionPlan& plan, const IndexerSpec& spec) {
  dynamic_cast<TiledCache&>(plan.cache).index().Store(*this, k, plan.sequences, spec);
}

void PortableOps::ChooseKeys(Matrix q, std::optional<Matrix> weights, AttentionPlan& plan,
                             const IndexerSpec& spec, Matrix chosen) {
  const IndexKeys& keys = dynamic_cast<TiledCache&>(plan.cache).index();
  TransformHeads(*this, spec.query, keys.shape().index.dim, q);
  indexer_.Choose(q, weights, plan.sequences, spec, keys, chosen);
}

void PortableOps::DeltaNet(const DeltaNetInput& input, std::span<const StateSpan> sequences,
                           const DeltaNetSpec& spec, Matrix states, std::optional<Matrix> out) {
  recurrence_.DeltaNet(input, sequences, spec, states, out);
}

void PortableOps::CausalConv(Matrix x, std::span<const StateSpan> sequences,
                             const CausalConvSpec& spec, Matrix states, std::optional<Matrix> out) {
  recurrence_.CausalConv(x, sequences, spec, states, out);
}

void PortableOps::SelectiveScan(const ScanInput& input, std::span<const StateSpan> sequences,
                                const ScanSpec& spec, Matrix states, std::optional<Matrix> out) {
  recurrence_.SelectiveScan(input, sequences, spec, states, out);
}

void PortableOps::SampleRows(Matrix logits, std::span<const SampleSpec> specs,
                             std::span<Sample> out) {
  CHECK(Count(specs) == logits.rows && Count(out) == logits.rows,
        "{} specs and {} results for {} rows", specs.size(), out.size(), logits.rows);
  ForEachItem(pool_, logits.rows, 2 * logits.cols, [&](int row, int thread) {
    out[row] = samplers_[thread].Run(std::span(logits.Row(row), logits.cols), specs[row]);
  });
}

}  // namespace lockstep::cpu
