// The operations that keep a state for each sequence.

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include <gtest/gtest.h>

#include "harness.h"

namespace lockstep::test {
namespace {

// One layer's parameters, and rows that each hold qkv, a and b.
struct DeltaProblem {
  DeltaProblem(const DeltaNetShape& state_shape, int rows)
      : shape(state_shape), inputs(RandomNormal(rows * input_cols(), 1, 1.5F)) {}

  int input_cols() const { return shape.channels() + 2 * shape.value_heads; }
  int out_cols() const { return shape.value_heads * shape.value_dim; }

  DeltaNetShape shape;
  std::vector<float> inputs;
  std::vector<float> conv = RandomNormal(shape.conv_width * shape.channels(), 2, 0.6F);
  std::vector<float> a_log = RandomNormal(shape.value_heads, 3);
  std::vector<float> dt_bias = RandomNormal(shape.value_heads, 4, 3);
};

constexpr DeltaNetShape kSmall{2, 4, 24, 40, 4};

std::vector<double> Convolved(const DeltaProblem& p, int row, int first, int count) {
  std::vector<double> out(count);
  for (int i = 0; i < count; ++i) {
    double sum = 0;
    for (int back = 0; back < p.shape.conv_width && back <= row; ++back) {
      sum += double{p.conv[(p.shape.conv_width - 1 - back) * p.shape.channels() + first + i]} *
             p.inputs[(row - back) * p.input_cols() + first + i];
    }
    out[i] = sum / (1 + std::exp(-sum));
  }
  return out;
}

std::vector<double> UnitLength(std::vector<double> x) {
  const double length = std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 1e-6));
  for (double& value : x) value /= length;
  return x;
}

// All the rows as one sequence.
std::vector<double> Reference(const DeltaProblem& p) {
  const auto [key_heads, heads, dk, dv, width] = p.shape;
  // The columns of S, in the order of the outputs.
  std::vector<std::vector<double>> columns(heads * dv, std::vector<double>(dk));
  std::vector<double> out;
  for (int row = 0; row < Count(p.inputs) / p.input_cols(); ++row) {
    const float* gates = &p.inputs[row * p.input_cols() + p.shape.channels()];
    for (int head = 0; head < heads; ++head) {
      const int key_head = head * key_heads / heads;
      const auto q = UnitLength(Convolved(p, row, key_head * dk, dk));
      const auto k = UnitLength(Convolved(p, row, (key_heads + key_head) * dk, dk));
      const auto v = Convolved(p, row, 2 * key_heads * dk + head * dv, dv);
      const double step = std::log1p(std::exp(double{gates[head]} + p.dt_bias[head]));
      const double alpha = std::exp(-std::exp(double{p.a_log[head]}) * step);
      const double beta = 1 / (1 + std::exp(-double{gates[heads + head]}));
      for (int j = 0; j < dv; ++j) {
        std::vector<double>& s = columns[head * dv + j];
        for (double& value : s) value *= alpha;
        const double delta = beta * (v[j] - std::inner_product(s.begin(), s.end(), k.begin(), 0.0));
        for (int i = 0; i < dk; ++i) s[i] += k[i] * delta;
        out.push_back(std::inner_product(s.begin(), s.end(), q.begin(), 0.0) / std::sqrt(dk));
      }
    }
  }
  return out;
}

// Any of the operations with its parameters, its input rows, and what they should give as one
// sequence.
struct Stateful {
  using Call = std::function<void(Matrix inputs, std::span<const StateSpan> spans, Matrix states,
                                  std::optional<Matrix> out)>;

  int input_cols = 0;
  int out_cols = 0;
  int state_floats = 0;
  std::vector<float> inputs;
  std::vector<double> expected;
  std::function<Call(Ops&)> load;
};

Stateful DeltaNetOf(const DeltaProblem& p) {
  const auto load = [p](Ops& ops) -> Stateful::Call {
    const auto spec = std::make_shared<DeltaNetSpec>(DeltaNetSpec{
        p.shape, ToVector(ops, p.conv), ToVector(ops, p.a_log), ToVector(ops, p.dt_bias)});
    return [&ops, spec](Matrix all, auto spans, Matrix states, auto out) {
      const int channels = spec->shape.channels();
      const int heads = spec->shape.value_heads;
      ops.DeltaNet(
          {all.Cols(0, channels), all.Cols(channels, heads), all.Cols(channels + heads, heads)},
          spans, *spec, states, out);
    };
  };
  return {p.input_cols(), p.out_cols(), p.shape.StateFloats(), p.inputs, Reference(p), load};
}

Stateful CausalConvOf(const CausalConvShape& shape, int rows, bool has_bias, bool silu) {
  const int channels = shape.channels;
  const std::vector<float> x = RandomNormal(rows * channels, 1);
  const std::vector<float> taps = RandomNormal(shape.width * channels, 2, 0.6F);
  const std::vector<float> bias = RandomNormal(channels, 3);
  std::vector<double> expected;
  for (int row = 0; row < rows; ++row) {
    for (int c = 0; c < channels; ++c) {
      double sum = has_bias ? bias[c] : 0;
      for (int back = 0; back < shape.width && back * shape.dilation <= row; ++back) {
        sum += double{taps[(shape.width - 1 - back) * channels + c]} *
               x[(row - back * shape.dilation) * channels + c];
      }
      expected.push_back(silu ? sum / (1 + std::exp(-sum)) : sum);
    }
  }
  const auto load = [=](Ops& ops) -> Stateful::Call {
    const auto spec = std::make_shared<CausalConvSpec>(
        CausalConvSpec{.shape = shape, .taps = ToVector(ops, taps), .silu = silu});
    if (has_bias) spec->bias = ToVector(ops, bias);
    return [&ops, spec](Matrix all, auto spans, Matrix states, auto out) {
      ops.CausalConv(all, spans, *spec, states, out);
    };
  };
  return {channels, channels, shape.StateFloats(), x, expected, load};
}

// Each row holds x, b, c and dt.
Stateful ScanOf(const ScanShape& shape, int rows, const StepLimits& limits = {}) {
  const int width = shape.heads * shape.head_dim;
  const int shared = shape.groups * shape.state_size;
  const int cols = width + 2 * shared + shape.heads;
  const std::vector<float> inputs = RandomNormal(rows * cols, 1);
  const std::vector<float> a_log = RandomNormal(shape.heads, 2);
  const std::vector<float> dt_bias = RandomNormal(shape.heads, 3);
  const std::vector<float> skip = RandomNormal(shape.heads, 4);
  std::vector<std::vector<double>> columns(width, std::vector<double>(shape.state_size));
  std::vector<double> expected;
  for (int row = 0; row < rows; ++row) {
    const float* x = &inputs[row * cols];
    for (int j = 0; j < width; ++j) {
      const int head = j / shape.head_dim;
      const float* b = x + width + head * shape.groups / shape.heads * shape.state_size;
      const double dt = double{x[width + 2 * shared + head]} + dt_bias[head];
      const double step = std::clamp<double>(std::log1p(std::exp(dt)), limits.least, limits.most);
      const double alpha = std::exp(-std::exp(double{a_log[head]}) * step);
      std::vector<double>& s = columns[j];
      for (int i = 0; i < shape.state_size; ++i) s[i] = alpha * s[i] + step * b[i] * x[j];
      expected.push_back(
          std::inner_product(s.begin(), s.end(), b + shared, double{skip[head]} * x[j]));
    }
  }
  const auto load = [=](Ops& ops) -> Stateful::Call {
    const auto spec = std::make_shared<ScanSpec>(
        ScanSpec{shape, ToVector(ops, a_log), ToVector(ops, dt_bias), ToVector(ops, skip), limits});
    return [=, &ops](Matrix all, auto spans, Matrix states, auto out) {
      ops.SelectiveScan(
          {all.Cols(0, width), all.Cols(width, shared), all.Cols(width + shared, shared),
           all.Cols(width + 2 * shared, shape.heads)},
          spans, *spec, states, out);
    };
  };
  return {cols, width, shape.StateFloats(), inputs, expected, load};
}

// A problem on a device, with slots that start out poisoned.
class Layer {
 public:
  static constexpr int kSlots = 6;

  Layer(Ops& ops, Stateful problem)
      : problem_(std::move(problem)),
        pool_(ops.Allocate(2 * kSlots * problem_.state_floats)),
        call_(problem_.load(ops)) {
    std::fill_n(pool_.get(), 2 * kSlots * problem_.state_floats, std::nanf(""));
    UseLayer(1);
  }

  // The outputs of the spans' rows, in the order of the spans.
  std::vector<float> Run(const std::vector<StateSpan>& spans) {
    const int cols = problem_.out_cols;
    std::vector<float> all(Input().rows * cols);
    call_(Input(), spans, states_, View(all, cols));
    std::vector<float> out;
    for (const StateSpan& span : spans) {
      const auto rows = std::span(all).subspan(span.first_row * cols, span.rows * cols);
      out.insert(out.end(), rows.begin(), rows.end());
      std::ranges::fill(rows, 0.0F);
    }
    EXPECT_EQ(std::ranges::count(all, 0.0F), Count(all)) << "a row outside the spans was written";
    return out;
  }

  void Replay(const StateSpan& span) { call_(Input(), {&span, 1}, states_, std::nullopt); }

  void UseLayer(int layer) {
    const int floats = problem_.state_floats;
    states_ = {pool_.get() + layer * floats, kSlots, floats, 2 * floats};
  }

 private:
  Matrix Input() { return View(problem_.inputs, problem_.input_cols); }

  Stateful problem_;
  Buffer pool_;  // Each slot has room for two layers.
  Matrix states_;
  Stateful::Call call_;
};

// Runs all the rows as one sequence, on every back end.
double ErrorFromTheFormula(const Stateful& problem) {
  const int rows = Count(problem.inputs) / problem.input_cols;
  return WorstError(
      Unanimous([&](Ops& ops) { return Layer(ops, problem).Run({{.rows = rows, .drafts = 1}}); }),
      problem.expected);
}

TEST(CausalConv, FollowsTheFormulaOnEveryBackend) {
  EXPECT_LT(ErrorFromTheFormula(CausalConvOf({37, 3}, 9, false, false)), 1e-6);
  EXPECT_LT(ErrorFromTheFormula(CausalConvOf({1100, 4}, 6, true, true)), 1e-6);
  EXPECT_LT(ErrorFromTheFormula(CausalConvOf({16, 4, 3}, 20, false, true)), 1e-6);
  EXPECT_LT(ErrorFromTheFormula(CausalConvOf({3, 5, 8}, 40, true, false)), 1e-6);
  EXPECT_LT(ErrorFromTheFormula(CausalConvOf({5, 1}, 3, true, false)), 1e-6);
}

// Unlike the keys and queries of DeltaNet, b and c are not normalised, so the terms of a sum are
// larger.
TEST(SelectiveScan, FollowsTheFormulaOnEveryBackend) {
  EXPECT_LT(ErrorFromTheFormula(ScanOf({2, 4, 24, 40}, 40)), 1e-5);
  EXPECT_LT(ErrorFromTheFormula(ScanOf({1, 2, 64, 128}, 4)), 1e-5);
  EXPECT_LT(ErrorFromTheFormula(ScanOf({1, 1, 256, 256}, 2)), 1e-5);
  EXPECT_LT(ErrorFromTheFormula(ScanOf({3, 3, 5, 4}, 30, {.least = 0.5F, .most = 0.9F})), 1e-5);
}

TEST(DeltaNet, FollowsTheFormulaOnEveryBackend) {
  for (const auto& [shape, rows] : {std::pair{kSmall, 40},
                                    {{1, 1, 16, 16, 4}, 70},
                                    {{1, 2, 128, 128, 4}, 4},
                                    {{1, 1, 256, 256, 8}, 2},
                                    {{2, 6, 5, 3, 2}, 9},
                                    {{1, 1, 8, 20, 1}, 9}}) {
    EXPECT_LT(ErrorFromTheFormula(DeltaNetOf({shape, rows})), 1e-6) << shape.key_dim;
  }
}

TEST(DeltaNet, ExtremeGatesStayFinite) {
  DeltaProblem problem({1, 1, 16, 16, 4}, 8);
  const std::vector<float> extremes{200, -200, 30, -30, 1e30F, -1e30F};
  for (int row = 1; row <= Count(extremes); ++row) {
    const int a = row * problem.input_cols() + problem.shape.channels();
    problem.inputs[a] = extremes[row - 1];
    problem.inputs[a + 1] = extremes[row % extremes.size()];
  }
  EXPECT_LT(ErrorFromTheFormula(DeltaNetOf(problem)), 1e-6);
}

// Any other way through the same rows must give the bits of running them at once.
class StatefulBits : public ::testing::TestWithParam<std::string> {
 protected:
  static constexpr int kRows = 80;

  bool IsPlain(std::span<const float> out, int first_row) const {
    return SameBits(out, std::span(plain).subspan(first_row * problem.out_cols, out.size()));
  }

  // Whether `slot` holds the state after `rows`, to judge by what follows from it.
  bool Holds(int slot, int rows) {
    return IsPlain(layer.Run({{rows, 5, 0, slot, Layer::kSlots - 1}}), rows);
  }

  static Stateful ProblemNamed(const std::string& name) {
    if (name == "CausalConv") return CausalConvOf({530, 3, 2}, kRows, true, true);
    return name == "DeltaNet" ? DeltaNetOf({kSmall, kRows}) : ScanOf({2, 4, 24, 40}, kRows);
  }

  Stateful problem = ProblemNamed(GetParam());
  std::vector<float> plain = Layer(*Backends()[0].Create(1), problem).Run({{.rows = kRows}});
  std::unique_ptr<Ops> ops = FastestOps(3);
  Layer layer{*ops, problem};
};

INSTANTIATE_TEST_SUITE_P(Recurrences, StatefulBits,
                         testing::Values("DeltaNet", "CausalConv", "SelectiveScan"),
                         [](const auto& each) { return each.param; });

TEST_P(StatefulBits, DoNotDependOnChunks) {
  for (const std::vector<int>& chunks : {std::vector{1}, {2, 1, 33, 3, 4}, {32}}) {
    for (int done = 0, call = 0; done < kRows; ++call) {
      const int rows = std::min(chunks[call % chunks.size()], kRows - done);
      const auto from = done > 0 ? std::optional(2) : std::nullopt;
      ASSERT_TRUE(IsPlain(layer.Run({{done, rows, 0, from, 2}}), done)) << done;
      done += rows;
    }
  }
}

TEST_P(StatefulBits, DraftsChangeNoSlotUntilTheyAreReplayed) {
  layer.Run({{.rows = 1}});
  int done = 1;
  for (const auto& [drafts, accepted] : {std::pair{3, 0}, {1, 1}, {5, 2}, {15, 15}, {40, 35}}) {
    ASSERT_TRUE(IsPlain(layer.Run({{done, 1 + drafts, drafts, 0, 0}}), done));
    ASSERT_TRUE(Holds(0, ++done));
    layer.Replay({done, accepted, 0, 0, 0});
    done += accepted;
    ASSERT_TRUE(Holds(0, done)) << accepted << " of " << drafts;
  }
}

TEST_P(StatefulBits, ASpanOfDraftsAloneLeavesTheStateThatItStartedFrom) {
  EXPECT_TRUE(IsPlain(layer.Run({{.rows = 4, .drafts = 4}}), 0));
  EXPECT_TRUE(Holds(0, 0));
  layer.Replay({0, 7, 0, 0, 0});
  EXPECT_TRUE(IsPlain(layer.Run({{7, 4, 4, 0, 1}}), 7));
  EXPECT_TRUE(Holds(1, 7));
}

TEST_P(StatefulBits, SnapshotsHoldTheStateAfterTheirRows) {
  const std::vector<Snapshot> first{{1, 1}, {34, 2}, {40, 3}};
  EXPECT_TRUE(IsPlain(layer.Run({{.rows = 43, .drafts = 3, .snapshots = first}}), 0));
  for (const auto& [rows, slot] : first) EXPECT_TRUE(Holds(slot, rows)) << rows;

  // A replay takes them too, even into the slot that it starts from.
  const std::vector<Snapshot> second{{2, 2}, {3, 1}};
  layer.Replay({34, 9, 0, 2, 4, second});
  EXPECT_TRUE(Holds(2, 36));
  EXPECT_TRUE(Holds(1, 37));
  EXPECT_TRUE(Holds(4, 43));
  EXPECT_TRUE(Holds(0, 40));
}

TEST_P(StatefulBits, DoNotDependOnTheBatchNorOnANanInIt) {
  const std::vector<Snapshot> snapshots{{10, 1}, {60, 2}};
  layer.Run({{.rows = 70, .snapshots = snapshots}});
  const std::vector<float> out = layer.Run(
      {{0, 3, 0, std::nullopt, 3}, {10, 45, 2, 1, 1}, {60, 1, 0, 2, 2}, {61, 4, 0, 4, 4}});
  const int cols = problem.out_cols;
  EXPECT_TRUE(IsPlain(std::span(out).first(3 * cols), 0));
  EXPECT_TRUE(IsPlain(std::span(out).subspan(3 * cols, 45 * cols), 10));
  EXPECT_TRUE(IsPlain(std::span(out).subspan(48 * cols, cols), 60));
  for (const float value : std::span(out).last(4 * cols)) ASSERT_TRUE(std::isnan(value));
  for (const auto& [slot, rows] : {std::pair{0, 70}, {1, 53}, {2, 61}, {3, 3}}) {
    EXPECT_TRUE(Holds(slot, rows)) << slot;
  }
}

TEST_P(StatefulBits, LayersKeepTheirOwnState) {
  layer.Run({{.rows = 9}});
  layer.UseLayer(0);
  layer.Run({{.rows = 4}});
  EXPECT_TRUE(Holds(0, 4));
  layer.UseLayer(1);
  EXPECT_TRUE(Holds(0, 9));
}

TEST_P(StatefulBits, ANanInADraftReachesNoEarlierRowAndNoSlot) {
  Stateful spoiled = problem;
  const int cols = problem.input_cols;
  std::fill_n(&spoiled.inputs[6 * cols], cols, std::nanf(""));
  Layer other(*ops, spoiled);
  const std::vector<float> out = other.Run({{.rows = 7, .drafts = 6}});
  EXPECT_TRUE(IsPlain(std::span(out).first(6 * problem.out_cols), 0));
  EXPECT_TRUE(std::isnan(out.back()));
  EXPECT_TRUE(IsPlain(other.Run({{1, 5, 0, 0, 0}}), 1));
}

}  // namespace
}  // namespace lockstep::test
