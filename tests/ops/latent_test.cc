// Latents, wide heads, indexers, and attention over the keys that they choose.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "harness.h"
#include "ops/cpu/cpu_ops.h"
#include "ops/cpu/indexer.h"
#include "reference.h"

namespace lockstep::test {
namespace {

// One sequence. An indexer's inputs are small whole numbers, so that its scores are exact in every
// type and arithmetic, and often tie.
struct SparseProblem {
  KvShape shape;
  int heads = 1;
  int length = 0;
  int top_k = 0;  // Zero for no indexer.
  int index_heads = 0;
  bool weighted = false;
  int first_position = 0;

  std::vector<float> q = RandomNormal(length * heads * shape.head_dim, 1);
  std::vector<float> k = RandomNormal(length * shape.kv_heads * shape.head_dim, 2);
  std::vector<float> v = RandomNormal(Count(k), 3);
  std::vector<float> index_q = Whole(length * index_heads * shape.index.dim, 4);
  std::vector<float> index_k = Whole(length * shape.index.dim, 5);
  std::vector<float> index_weights = Whole(length * index_heads, 6);

  static std::vector<float> Whole(int count, std::uint32_t seed) {
    std::vector<float> values = RandomNormal(count, seed);
    for (float& value : values) value = std::clamp(std::round(value), -2.0F, 2.0F);
    return values;
  }

  float scale() const { return 1 / std::sqrt(static_cast<float>(shape.head_dim)); }
};

// Returns the rows that `row` sees, as transformers chooses them with a stable sort.
std::vector<int> ReferenceChoice(const SparseProblem& p, int row) {
  const int pool = p.shape.index.pool;
  const int dim = p.shape.index.dim;
  const int groups = p.top_k > 0 ? (row + 1) / pool : 0;
  std::vector<double> scores(groups);
  for (int group = 0; group < groups; ++group) {
    for (int head = row * p.index_heads; head < (row + 1) * p.index_heads; ++head) {
      double dot = 0;
      for (int i = 0; i < pool * dim; ++i) {
        dot += p.index_q[head * dim + i % dim] * p.index_k[group * pool * dim + i];
      }
      scores[group] += (p.weighted ? p.index_weights[head] : 1) * std::max(dot / pool, 0.0);
    }
  }
  const std::vector<int> best = BestFirst(scores);
  std::vector<int> seen(std::min(groups, p.top_k) * pool);
  for (int i = 0; i < Count(seen); ++i) seen[i] = best[i / pool] * pool + i % pool;
  for (int tail = groups * pool; tail <= row; ++tail) seen.push_back(tail);
  return seen;
}

std::vector<double> ReferenceSparse(const SparseProblem& p) {
  const KvShape& shape = p.shape;
  const int dims = shape.head_dim;
  const auto cached = [&](const std::vector<float>& values) {
    std::vector<double> rounded(values.begin(), values.end());
    if (shape.dtype == DType::kFloat32) return rounded;
    for (double& value : rounded) value = Nearest(shape.dtype, value);
    return rounded;
  };
  const std::vector<double> keys = cached(p.k);
  const std::vector<double> values = shape.latent > 0 ? keys : cached(p.v);
  std::vector<double> out;
  for (int row = 0; row < p.length; ++row) {
    const std::vector<int> seen = ReferenceChoice(p, row);
    for (int head = 0; head < p.heads; ++head) {
      const auto start_of = [&](int key) {
        return (key * shape.kv_heads + head * shape.kv_heads / p.heads) * dims;
      };
      const float* const query = &p.q[(row * p.heads + head) * dims];
      std::vector<double> scores;
      scores.reserve(seen.size());
      for (const int key : seen) {
        scores.push_back(std::inner_product(query, query + dims, &keys[start_of(key)], 0.0) *
                         p.scale());
      }
      scores = LogSoftmax(scores);
      std::vector<double> sums(shape.value_dim());
      for (int j = 0; j < Count(seen); ++j) {
        const double weight = std::exp(scores[j]);
        const double* const value = &values[start_of(seen[j])];
        for (int i = 0; i < Count(sums); ++i) sums[i] += weight * value[i];
      }
      out.insert(out.end(), sums.begin(), sums.end());
    }
  }
  return out;
}

// How the problem is asked, which must not matter.
struct SparseSteps {
  std::vector<int> chunks{1 << 20};  // Repeating.
  int rejected = 0;                  // So many rows of other tokens follow each chunk.
  bool store_apart = false;          // Whether StoreKv and AttendStored replace Attention.
};

// Uses the last layer and indexer, in shuffled blocks that start out poisoned.
std::vector<float> RunSparse(Ops& ops, const SparseProblem& p, const SparseSteps& steps = {}) {
  const KvShape& shape = p.shape;
  std::vector<BlockId> blocks(
      CeilDiv(p.first_position + p.length + steps.rejected, shape.block_size));
  const auto cache = ops.CreateKvCache(shape, Count(blocks));
  for (int i = 0; i < Count(blocks); ++i) cache->Poison(blocks[i] = BlockId{i}, 0);
  std::ranges::shuffle(blocks, std::mt19937(5));

  std::vector<float> result;
  for (int done = 0, call = 0; done < p.length; ++call) {
    const int kept = std::min(steps.chunks[call % steps.chunks.size()], p.length - done);
    const int rows = kept + steps.rejected;
    std::vector<std::unique_ptr<std::vector<float>>> inputs;
    const auto room = [&](int cols) {
      inputs.push_back(std::make_unique<std::vector<float>>(rows * cols, 1.5F));
      return View(*inputs.back(), cols);
    };
    const auto take = [&](const std::vector<float>& all) {
      const Matrix x = room(Count(all) / p.length);
      std::copy_n(&all[done * x.cols], kept * x.cols, x.Row(0));
      return x;
    };
    const SequenceSpan span{rows, p.first_position + done, blocks};
    const auto plan = cache->Plan({&span, 1});
    AttentionSpec spec{
        .layer = shape.layers - 1, .scale = p.scale(), .first_position = p.first_position};
    if (p.top_k > 0) {
      const IndexerSpec indexer{shape.index.layers - 1, p.first_position};
      spec.chosen = room(p.top_k);
      ops.StoreIndexKeys(take(p.index_k), *plan, indexer);
      ops.ChooseKeys(take(p.index_q),
                     p.weighted ? std::optional(take(p.index_weights)) : std::nullopt, *plan,
                     indexer, *spec.chosen);
    }
    const Matrix v = shape.latent > 0 ? Matrix{} : take(p.v);
    const Matrix out = room(p.heads * shape.value_dim());
    if (steps.store_apart) {
      ops.StoreKv(take(p.k), v, *plan, spec);
      ops.AttendStored(take(p.q), *plan, spec, out);
    } else {
      ops.Attention(take(p.q), take(p.k), v, *plan, spec, out);
    }
    result.insert(result.end(), out.Row(0), out.Row(kept));
    done += kept;
  }
  return result;
}

// As in DeepSeek V3.2 and in Qwen4. The first sees more than one span of keys.
std::vector<SparseProblem> IndexedProblems(DType dtype) {
  return {{.shape = {2, 1, 10, 32, dtype, /*latent=*/6, {2, 9, 1}},
           .heads = 2,
           .length = 150,
           .top_k = 131,
           .index_heads = 7,
           .weighted = true},
          {.shape = {2, 2, 8, 16, dtype, /*latent=*/0, {2, 18, 4}},
           .heads = 4,
           .length = 60,
           .top_k = 5,
           .index_heads = 2,
           .first_position = 1}};
}

TEST(ChosenKeys, FollowTheFormulaOnEveryBackend) {
  using enum DType;
  for (const DType dtype : {kFloat32, kFloat16, kBFloat16, kFloat8E4M3, kFloat8E5M2}) {
    for (const SparseProblem& problem : IndexedProblems(dtype)) {
      const auto actual = Unanimous([&](Ops& ops) { return RunSparse(ops, problem); });
      EXPECT_LT(WorstError(actual, ReferenceSparse(problem)), 1e-5) << NameOf(dtype);
    }
  }
}

// The queries and the weights of the values are rounded to float16.
TEST(ChosenKeys, FollowTheFormulaOnTensorCores) {
  const auto ops = cpu::CreateCpuOps({.arithmetic = Arithmetic::kHopper});
  for (const SparseProblem& problem : IndexedProblems(DType::kFloat8E4M3)) {
    EXPECT_LT(WorstError(RunSparse(*ops, problem), ReferenceSparse(problem)), 3e-3);
  }
}

TEST(ChosenKeys, DoNotDependOnChunksRejectedDraftsOrThreads) {
  for (const Arithmetic arithmetic : {Arithmetic::kPortable, Arithmetic::kAmpere}) {
    const auto ops =
        cpu::CreateCpuOps({3, cpu::SupportedIsas().back(), DType::kBFloat16, arithmetic});
    for (const SparseProblem& problem : IndexedProblems(DType::kBFloat16)) {
      const std::vector<float> whole = RunSparse(*ops, problem);
      EXPECT_TRUE(SameBits(RunSparse(*ops, problem, {.chunks = {1, 17, 2}, .rejected = 5}), whole));
      EXPECT_TRUE(SameBits(RunSparse(*ops, problem, {.chunks = {7}, .store_apart = true}), whole));
    }
  }
}

TEST(ChosenKeys, HaveTheBitsOfPlainAttentionWhileAllFitTheBudget) {
  const auto ops = FastestOps(2);
  SparseProblem problem = IndexedProblems(DType::kBFloat16).back();
  std::vector<float> sparse = RunSparse(*ops, problem);
  const int fitting = (problem.top_k + 1) * problem.shape.index.pool - 1;
  problem.top_k = 0;
  problem.shape.index = {};
  const std::vector<float> plain = RunSparse(*ops, problem);
  const auto equal = std::ranges::mismatch(sparse, plain).in1 - sparse.begin();
  EXPECT_EQ(equal, fitting * problem.heads * problem.shape.head_dim);
}

TEST(ChosenKeys, CrossSpansOfIndexKeysAndTheirTasks) {
  const SparseProblem problem{.shape = {1, 1, 4, 16, DType::kFloat16, 2, {1, 8, 2}},
                              .length = 600,
                              .top_k = 9,
                              .index_heads = 3,
                              .weighted = true};
  const auto actual = RunSparse(*FastestOps(3), problem, {.chunks = {570, 1}});
  EXPECT_LT(WorstError(actual, ReferenceSparse(problem)), 1e-5);
}

TEST(ChosenKeys, TiesGoToTheEarlierAndANanCountsAsInfinite) {
  const float infinity = std::numeric_limits<float>::infinity();
  const std::vector<float> scores{-1, -0.0F, infinity, 0, -std::nanf(""), 2, 0, -infinity, 2};
  const auto best = [&](int count) {
    std::vector<float> chosen(count);
    std::vector<std::uint32_t> room;
    cpu::ChooseBest(scores, chosen, room);
    return chosen;
  };
  EXPECT_THAT(best(1), testing::ElementsAre(2));
  EXPECT_THAT(best(3), testing::ElementsAre(2, 4, 5));
  EXPECT_THAT(best(6), testing::ElementsAre(1, 2, 3, 4, 5, 8));
  EXPECT_THAT(best(10), testing::ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, -1));
}

TEST(WideHeads, AndLatentsFollowTheFormulaOnEveryBackend) {
  for (const KvShape& shape : {KvShape{1, 1, 512}, KvShape{1, 1, 576, 16, DType::kBFloat16, 512}}) {
    const SparseProblem problem{.shape = shape, .heads = 2, .length = 18};
    const auto actual = Unanimous([&](Ops& ops) { return RunSparse(ops, problem); });
    EXPECT_LT(WorstError(actual, ReferenceSparse(problem)), 1e-5) << shape.head_dim;
  }
}

// Two threads have room for the results of 8,192 spans and queries. At 128 heads they share a
// short context by spans, and a long one by queries too.
TEST(Latents, HaveTheSameBitsHoweverThreadsShareOneKeyHead) {
  constexpr int kHeads = 128;
  constexpr int kLength = 9000;
  const KvShape shape{1, 1, 4, 16, DType::kBFloat16, 2};
  const auto decode = [&](int threads, int position) {
    const auto ops = FastestOps(threads);
    std::vector<BlockId> blocks(CeilDiv(kLength, shape.block_size));
    for (int i = 0; i < Count(blocks); ++i) blocks[i] = BlockId{i};
    const auto cache = ops->CreateKvCache(shape, Count(blocks));
    std::vector<float> k = RandomNormal(kLength * shape.head_dim, 1);
    std::vector<float> q = RandomNormal(kHeads * shape.head_dim, 2);
    std::vector<float> out(kHeads * shape.latent);
    const std::array spans{SequenceSpan{kLength, 0, blocks}, SequenceSpan{1, position, blocks}};
    ops->StoreKv(View(k, shape.head_dim), {}, *cache->Plan(std::span(spans).first(1)), {});
    ops->AttendStored(View(q, Count(q)), *cache->Plan(std::span(spans).last(1)), {},
                      View(out, Count(out)));
    return out;
  };
  for (const int position : {1000, kLength - 1}) {
    EXPECT_TRUE(SameBits(decode(2, position), decode(1, position))) << position;
  }
}

TEST(Latents, ANanReachesExactlyTheRowsThatSeeIt) {
  for (const Arithmetic arithmetic : {Arithmetic::kPortable, Arithmetic::kHopper}) {
    SparseProblem problem{.shape = {1, 1, 6, 16, DType::kBFloat16, 4}, .length = 20};
    problem.k[11 * 6 + 1] = std::nanf("");
    const auto out = RunSparse(*cpu::CreateCpuOps({.arithmetic = arithmetic}), problem);
    for (int i = 0; i < Count(out); ++i) EXPECT_EQ(std::isnan(out[i]), i >= 11 * 4) << i;
  }
}

TEST(Latents, AreStoredOnceBesideTheIndexKeysOfTheLayersThatHaveThem) {
  const KvShape shape{78, 1, 576, 16, DType::kBFloat16, 512, {21, 128, 1}};
  EXPECT_EQ(shape.BytesPerBlock(), 16 * 2 * (78 * 576 + 21 * 128));
}

TEST(LayerNorm, FollowsTheFormula) {
  for (const int cols : {3, 16, 129}) {
    std::vector<float> x = RandomNormal(5 * cols, 1);
    for (float& value : x) value += 3;
    const std::vector<float> gains = RandomNormal(cols, 2);
    const std::vector<float> biases = RandomNormal(cols, 3);
    std::vector<double> expected;
    for (auto row = x.begin(); row != x.end(); row += cols) {
      const double mean = std::accumulate(row, row + cols, 0.0) / cols;
      double variance = 0;
      for (int i = 0; i < cols; ++i) variance += (row[i] - mean) * (row[i] - mean) / cols;
      for (int i = 0; i < cols; ++i) {
        expected.push_back((row[i] - mean) / std::sqrt(variance + 1e-2) * gains[i] + biases[i]);
      }
    }
    const std::vector<float> actual = Unanimous([&](Ops& ops) {
      std::vector<float> out = x;
      ops.LayerNorm(View(out, cols), ToVector(ops, gains), ToVector(ops, biases), 1e-2F,
                    View(out, cols));
      return out;
    });
    EXPECT_LT(WorstError(actual, expected), 2e-6) << cols;
  }
}

TEST(LinearHeads, MultipliesEachHeadByItsOwnMatrix) {
  constexpr int kHeads = 3;
  constexpr int kInputs = 20;
  constexpr int kOutputs = 35;
  const auto ops = cpu::CreateCpuOps({2, cpu::SupportedIsas().back(), DType::kFloat32});
  const std::vector<float> matrices = RandomNormal(kHeads * kOutputs * kInputs, 1);
  std::vector<std::unique_ptr<Weight>> heads;
  for (int head = 0; head < kHeads; ++head) {
    const auto* const data =
        reinterpret_cast<const std::byte*>(&matrices[head * kOutputs * kInputs]);
    heads.push_back(
        ops->CreateWeight({data, DType::kFloat32, kOutputs, kInputs}, Quantization::kNone));
  }
  std::vector<float> x = RandomNormal(7 * kHeads * kInputs, 2);
  std::vector<double> expected;
  for (int row = 0; row < 7 * kHeads; ++row) {
    for (int output = 0; output < kOutputs; ++output) {
      const float* const weights = &matrices[(row % kHeads * kOutputs + output) * kInputs];
      expected.push_back(std::inner_product(weights, weights + kInputs, &x[row * kInputs], 0.0));
    }
  }
  std::vector<float> out(expected.size());
  ops->LinearHeads(View(x, kInputs), heads, View(out, kOutputs));
  EXPECT_LT(WorstError(out, expected), 5e-6);
}

}  // namespace
}  // namespace lockstep::test
