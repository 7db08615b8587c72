#include "harness.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>
#include <stdexcept>

#include "ops/cpu/cpu_ops.h"

namespace lockstep::cpu {
extern const VectorKernels kEmulatedAvx512Kernels;
}

namespace lockstep::test {

std::unique_ptr<Ops> Backend::Create(int threads) const {
  return cpu::CreateCpuOps({.threads = threads}, *kernels);
}

std::vector<Backend> Backends() {
  std::vector<Backend> backends;
  for (const cpu::Isa isa : cpu::SupportedIsas()) {
    const cpu::VectorKernels* kernels = &cpu::VectorKernelsFor(isa);
    if (!backends.empty() && backends.back().kernels == kernels) continue;
    backends.push_back({std::string(NameOf(isa)), kernels});
  }
#if defined(__x86_64__)
  backends.push_back({"emulated avx512", &cpu::kEmulatedAvx512Kernels});
#endif
  return backends;
}

std::unique_ptr<Ops> FastestOps(int threads) {
  return cpu::CreateCpuOps({.threads = threads, .isa = cpu::SupportedIsas().back()});
}

std::vector<float> Unanimous(const std::function<std::vector<float>(Ops&)>& compute) {
  std::vector<float> scalar = compute(*Backends()[0].Create(1));
  for (const Backend& backend : Backends()) {
    for (const int threads : {1, 3}) {
      // The slow ones need not run twice.
      if (threads == 1 && (backend.name == "scalar" || backend.name.starts_with("emul"))) continue;
      if (SameBits(compute(*backend.Create(threads)), scalar)) continue;
      throw std::runtime_error(backend.name + " differs on " + std::to_string(threads) +
                               " threads");
    }
  }
  return scalar;
}

Matrix View(std::vector<float>& values, int cols) {
  return {values.data(), Count(values) / cols, cols, cols};
}

Vector ToVector(Ops& ops, std::span<const float> values) {
  Vector vector{ops.Allocate(values.size()), Count(values)};
  ops.Upload(values, {vector.data.get(), 1, vector.size, vector.size});
  return vector;
}

std::vector<float> RandomNormal(int count, std::uint32_t seed, float deviation) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

bool SameBits(std::span<const float> a, std::span<const float> b) {
  return std::ranges::equal(a, b, [](float x, float y) {
    return std::bit_cast<int>(x) == std::bit_cast<int>(y) || (std::isnan(x) && std::isnan(y));
  });
}

double WorstError(std::span<const float> actual, std::span<const double> expected) {
  if (actual.size() != expected.size()) return HUGE_VAL;
  double worst = 0;
  for (int i = 0; i < Count(actual); ++i) {
    if (actual[i] == expected[i]) continue;
    const double error = std::abs(actual[i] - expected[i]) / std::max(1.0, std::abs(expected[i]));
    worst = std::isnan(error) ? HUGE_VAL : std::max(worst, error);
  }
  return worst;
}

AttentionProblem WithRandomInputs(AttentionProblem problem) {
  const int rows = std::reduce(problem.lengths.begin(), problem.lengths.end());
  problem.q = RandomNormal(rows * problem.heads * problem.head_dim, 1, 2);
  problem.k = RandomNormal(rows * problem.kv_heads * problem.head_dim, 2);
  problem.v = RandomNormal(rows * problem.kv_heads * problem.head_dim, 3);
  if (problem.has_sinks) problem.sinks = RandomNormal(problem.heads, 4, 3);
  return problem;
}

std::vector<float> RunAttention(Ops& ops, AttentionProblem problem, const AttentionPlan& plan) {
  struct Progress {
    int first_row;
    int length;
    int done = 0;
    std::vector<BlockId> blocks;
  };
  std::vector<Progress> sequences;
  int rows = 0;
  for (const int length : problem.lengths) {
    sequences.push_back({rows, length});
    rows += length;
  }

  std::vector<BlockId> free((rows + Count(sequences) * problem.first_position) / plan.block_size +
                            sequences.size());
  const auto cache = ops.CreateKvCache(
      {2, problem.kv_heads, problem.head_dim, plan.block_size, problem.dtype}, Count(free));
  for (int i = 0; i < Count(free); ++i) cache->Poison(free[i] = BlockId{i}, 0);
  std::ranges::shuffle(free, std::mt19937(5));

  const Vector sinks = ToVector(ops, problem.sinks);
  const AttentionSpec spec{.layer = 1,
                           .scale = 1 / std::sqrt(static_cast<float>(problem.head_dim)),
                           .window = problem.window,
                           .sinks = problem.has_sinks ? &sinks : nullptr,
                           .first_position = problem.first_position,
                           .causal = problem.causal};

  const int q_cols = problem.heads * problem.head_dim;
  const int kv_cols = problem.kv_heads * problem.head_dim;
  const int stride = 2 * (q_cols + kv_cols) + 1;
  std::vector<float> result(problem.q.size());
  for (int call = 0, left = rows; left > 0; ++call) {
    const bool only_store = call == 0 && problem.context > 0;
    std::vector<SequenceSpan> spans;
    std::vector<int> picked;
    for (Progress& sequence : sequences) {
      if (sequence.done == sequence.length || (!plan.batched && !spans.empty())) continue;
      const int chunk = plan.chunks[(call + spans.size()) % plan.chunks.size()];
      const int count =
          only_store ? problem.context : std::min(chunk, sequence.length - sequence.done);
      const int start = problem.first_position + sequence.done;
      for (; Count(sequence.blocks) * plan.block_size < start + count; free.pop_back()) {
        sequence.blocks.push_back(free.back());
      }
      const int unseen =
          std::max(start + 1 - problem.window.value_or(rows), problem.first_position);
      std::fill_n(sequence.blocks.begin(), unseen / plan.block_size, BlockId{-1});
      spans.push_back({count, start, sequence.blocks});
      for (int i = 0; i < count; ++i) picked.push_back(sequence.first_row + sequence.done++);
    }
    left -= Count(picked);

    const Buffer buffer = ops.Allocate(picked.size() * stride);
    const Matrix all{buffer.get(), Count(picked), stride, stride};
    const Matrix q = all.Cols(0, q_cols);
    const Matrix k = all.Cols(q_cols, kv_cols);
    const Matrix v = all.Cols(q_cols + kv_cols, kv_cols);
    const Matrix out = all.Cols(q_cols + 2 * kv_cols, q_cols);
    ops.GatherRows({problem.q.data(), rows, q_cols, q_cols}, picked, q);
    ops.GatherRows({problem.k.data(), rows, kv_cols, kv_cols}, picked, k);
    ops.GatherRows({problem.v.data(), rows, kv_cols, kv_cols}, picked, v);
    if (only_store) {
      ops.StoreKv(k, v, *cache->Plan(spans), spec);
      continue;
    }
    ops.Attention(q, k, v, *cache->Plan(spans), spec, out);
    for (int i = 0; i < Count(picked); ++i) {
      ops.Download(out.Rows(i, 1), std::span(result).subspan(picked[i] * q_cols, q_cols));
    }
  }
  return result;
}

}  // namespace lockstep::test
