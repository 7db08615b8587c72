#include "ops/experts.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <gtest/gtest.h>

#include "harness.h"
#include "ops/cpu/cpu_ops.h"
#include "reference.h"

namespace lockstep::test {
namespace {

struct Problem {
  int hidden = 0;
  int width = 0;
  int routed = 0;
  int top_k = 0;
  bool normalize = true;
  int shared_width = 0;  // Zero for none.
  Activation activation;
  bool has_bias = false;
  Quantization quantization = Quantization::kNone;

  int experts() const { return routed + (shared_width > 0 ? 1 : 0); }
};

struct Affine {
  int inputs;
  std::vector<float> weight;
  std::vector<float> bias;  // Zeros for none.

  std::vector<double> Apply(const std::vector<double>& x) const {
    std::vector<double> out(bias.begin(), bias.end());
    for (int i = 0; i < Count(out); ++i) {
      out[i] = std::inner_product(x.begin(), x.end(), &weight[i * inputs], out[i]);
    }
    return out;
  }
};

enum class Role { kGate, kUp, kDown };

Affine PartOf(const Problem& p, int expert, Role role) {
  const int width = expert < p.routed ? p.width : p.shared_width;
  const int inputs = role == Role::kDown ? width : p.hidden;
  const int outputs = role == Role::kDown ? p.hidden : width;
  const int seed = 10 + 3 * expert + ToIndex(role);
  return {inputs, RandomNormal(outputs * inputs, seed, 1 / std::sqrt(static_cast<float>(inputs))),
          p.has_bias ? RandomNormal(outputs, 1000 + seed) : std::vector<float>(outputs)};
}

Experts Load(Ops& ops, const Problem& p) {
  const auto load = [&](int expert, Role role) {
    const Affine affine = PartOf(p, expert, role);
    const HostMatrix source{std::as_bytes(std::span(affine.weight)).data(), DType::kFloat32,
                            Count(affine.bias), affine.inputs};
    Expert::Part part{ops.CreateWeight(source, p.quantization)};
    if (p.has_bias) part.bias = ToVector(ops, affine.bias);
    return part;
  };
  Experts experts{.activation = p.activation};
  for (int i = 0; i < p.experts(); ++i) {
    Expert& expert = i < p.routed ? experts.routed.emplace_back() : experts.shared.emplace();
    if (p.activation.gated()) expert.gate = load(i, Role::kGate);
    expert.up = load(i, Role::kUp);
    expert.down = load(i, Role::kDown);
  }
  return experts;
}

struct Batch {
  std::vector<float> x;
  std::vector<float> logits;
};

Batch RandomBatch(const Problem& p, int rows) {
  return {RandomNormal(rows * p.hidden, 1), RandomNormal(rows * p.experts(), 2, 2)};
}

// The results are added to a copy of `x`.
std::vector<float> Mix(Ops& ops, const Problem& p, Batch batch, int rows_per_call = 1 << 20) {
  const Experts experts = Load(ops, p);
  std::vector<float> out = batch.x;
  const Matrix x = View(batch.x, p.hidden);
  const RouterSpec router{p.top_k, p.normalize,
                          p.shared_width > 0 ? SharedWeight::kGated : SharedWeight::kNone};
  const int visits = p.top_k + router.shared_weights();
  std::vector<float> chosen(x.rows * p.top_k);
  std::vector<float> weights(x.rows * visits);
  const Routing routing{View(chosen, p.top_k), View(weights, visits)};
  for (int row = 0; row < x.rows; row += rows_per_call) {
    const int rows = std::min(rows_per_call, x.rows - row);
    ops.Route(View(batch.logits, p.experts()).Rows(row, rows), router, routing.Rows(row, rows));
    ops.AddExperts(x.Rows(row, rows), routing.Rows(row, rows), experts,
                   View(out, p.hidden).Rows(row, rows));
  }
  return out;
}

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

// A weight for every expert: softmax first, then top-k.
std::vector<double> Route(const Problem& p, const float* logits) {
  const std::vector<double> logprobs = LogSoftmax({logits, logits + p.routed});
  const std::vector<int> order = BestFirst(logprobs);
  std::vector<double> weights(p.routed);
  for (int i = 0; i < p.top_k; ++i) weights[order[i]] = std::exp(logprobs[order[i]]);
  const double sum = p.normalize ? std::reduce(weights.begin(), weights.end()) : 1;
  for (double& weight : weights) weight /= sum;
  if (p.shared_width > 0) weights.push_back(Sigmoid(logits[p.routed]));
  return weights;
}

double Activate(const Problem& p, double gate, double up) {
  if (p.activation.kind == kSwiGlu.kind) return gate * Sigmoid(gate) * up;
  if (!p.activation.gated()) return std::pow(std::max(up, 0.0), 2);
  const double limit = p.activation.limit;
  gate = std::min(gate, limit);
  return (std::clamp(up, -limit, limit) + 1) * gate * Sigmoid(p.activation.alpha * gate);
}

// `weights_of` gives a row's weight for every expert.
template <typename WeightsOf>
std::vector<double> Reference(const Problem& p, const Batch& batch, const WeightsOf& weights_of) {
  std::vector<double> out(batch.x.begin(), batch.x.end());
  for (int row = 0; row < Count(out) / p.hidden; ++row) {
    const std::vector<double> x(&out[row * p.hidden], &out[row * p.hidden] + p.hidden);
    const std::vector<double> weights = weights_of(row);
    for (int expert = 0; expert < p.experts(); ++expert) {
      if (weights[expert] == 0) continue;
      std::vector<double> h = PartOf(p, expert, Role::kGate).Apply(x);
      const std::vector<double> up = PartOf(p, expert, Role::kUp).Apply(x);
      for (int i = 0; i < Count(h); ++i) h[i] = Activate(p, h[i], up[i]);
      const std::vector<double> y = PartOf(p, expert, Role::kDown).Apply(h);
      for (int i = 0; i < p.hidden; ++i) out[row * p.hidden + i] += weights[expert] * y[i];
    }
  }
  return out;
}

std::vector<double> Reference(const Problem& p, const Batch& batch) {
  return Reference(p, batch, [&](int row) { return Route(p, &batch.logits[row * p.experts()]); });
}

constexpr Activation kOftenClamped = ClampedSwiGlu(1.702F, 1);

TEST(Experts, FollowTheFormulaOnEveryBackend) {
  for (const Problem& problem : {Problem{40, 24, 8, 2},
                                 {32, 16, 37, 3, false},
                                 {24, 16, 6, 4, true, 40},
                                 {33, 19, 5, 2, true, 0, kOftenClamped, true},
                                 {16, 8, 3, 3, false, 8},
                                 {33, 19, 5, 2, true, 21, kSquaredRelu},
                                 {16, 8, 1, 1}}) {
    const Batch batch = RandomBatch(problem, 13);
    const auto actual = Unanimous([&](Ops& ops) { return Mix(ops, problem, batch); });
    EXPECT_LT(WorstError(actual, Reference(problem, batch)), 2e-6) << problem.routed;
  }
}

TEST(Experts, FollowARoutingThatNoSoftmaxWouldGive) {
  const Problem problem{.hidden = 24, .width = 16, .routed = 4, .shared_width = 8};
  Batch batch = RandomBatch(problem, 2);
  std::vector<float> chosen{0, 3, 1, 2};
  std::vector<float> weights{2.5, -1, 1, 0.25, 3, 1};
  const std::vector<std::vector<double>> by_expert{{2.5, 0, 0, -1, 1}, {0, 0.25, 3, 0, 1}};
  const auto ops = FastestOps(1);
  std::vector<float> out = batch.x;
  ops->AddExperts(View(batch.x, 24), {View(chosen, 2), View(weights, 3)}, Load(*ops, problem),
                  View(out, 24));
  EXPECT_LT(WorstError(out, Reference(problem, batch, [&](int row) { return by_expert[row]; })),
            2e-6);
}

TEST(Experts, TiesGoToTheLowerIndex) {
  const Problem problem{16, 8, 5, 2};
  Batch batch = RandomBatch(problem, 4);
  batch.logits = {0, 0, 0, 0, 0, 1, 2, 1, 1, 0, 0, 1, 1, 1, 2, -HUGE_VALF, -1, -0.0F, 0, 0};
  EXPECT_LT(WorstError(Mix(*FastestOps(1), problem, batch), Reference(problem, batch)), 2e-6);
}

TEST(Experts, DoNotDependOnTheBatchOrThreads) {
  for (const Quantization quantization : {Quantization::kNone, Quantization::kInt4}) {
    const Problem problem{128, 64, 12, 4, true, 96, kSwiGlu, true, quantization};
    const Batch batch = RandomBatch(problem, 70);
    const std::vector<float> alone = Mix(*Backends()[0].Create(1), problem, batch, 1);
    const auto ops = FastestOps(3);
    for (const int rows : {1, 2, 5, 70}) {
      EXPECT_TRUE(SameBits(Mix(*ops, problem, batch, rows), alone)) << rows;
    }
  }
}

// Neither width is a multiple of 128, nor of a span.
TEST(Experts, OfGemmasAndNemotronsWidthsHaveTheScalarBitsInFourBits) {
  for (const Problem& problem :
       {Problem{32, 704, 2, 1, true, 0, kGeGlu, false, Quantization::kInt4},
        {32, 1856, 2, 1, true, 0, kSquaredRelu, false, Quantization::kInt4}}) {
    const Batch batch = RandomBatch(problem, 5);
    const auto scalar =
        cpu::CreateCpuOps({.threads = 1, .isa = cpu::Isa::kScalar, .dtype = DType::kBFloat16});
    const auto fastest = cpu::CreateCpuOps(
        {.threads = 1, .isa = cpu::SupportedIsas().back(), .dtype = DType::kBFloat16});
    EXPECT_TRUE(SameBits(Mix(*fastest, problem, batch), Mix(*scalar, problem, batch)));
  }
}

// The shared expert's rows alone are more than the scratch memory holds.
TEST(Experts, DoNotDependOnWhereWavesEnd) {
  const Problem problem{4096, 4, 3, 2, true, 4};
  const Batch batch = RandomBatch(problem, 1100);
  const auto ops = FastestOps(2);
  EXPECT_TRUE(SameBits(Mix(*ops, problem, batch), Mix(*ops, problem, batch, 50)));
}

TEST(Experts, ANanSpoilsAllOfItsRowAndNoOther) {
  for (const Problem& problem :
       {Problem{32, 32, 6, 2, true, 32},
        {32, 32, 6, 2, true, 32, kSquaredRelu},
        {32, 32, 6, 2, false, 0, kOftenClamped, true, Quantization::kInt8}}) {
    // A row for a NaN in each logit, then one with only NaNs, one with an infinity, and one whose
    // input has a NaN. A clean row follows each.
    const int logits = problem.experts();
    Batch batch = RandomBatch(problem, 2 * (logits + 3));
    std::vector<float> expected = Mix(*FastestOps(1), problem, batch);
    for (int i = 0; i < logits; ++i) batch.logits[2 * i * logits + i] = std::nanf("");
    std::fill_n(&batch.logits[2 * logits * logits], logits, std::nanf(""));
    batch.logits[2 * (logits + 1) * logits + 3] = HUGE_VALF;
    batch.x[2 * (logits + 2) * problem.hidden] = std::nanf("");
    for (int at = 0; at < Count(expected); at += 2 * problem.hidden) {
      std::fill_n(&expected[at], problem.hidden, std::nanf(""));
    }
    EXPECT_TRUE(SameBits(Unanimous([&](Ops& ops) { return Mix(ops, problem, batch); }), expected));
  }
}

}  // namespace
}  // namespace lockstep::test
