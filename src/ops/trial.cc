#include "ops/trial.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <utility>

#include <fmt/core.h>

namespace lockstep {

void Trial::RowOperations() {
  const Matrix x = Random(2, 72);
  ops_.RmsNorm(x, RandomVector(36), 1e-6F, x);
  Record("RMS normalisation", x);
  ops_.SwiGlu(x, Random(2, 72), x);
  Record("SwiGLU", x);
  ops_.SigmoidGate(Random(2, 72), x, x);
  Record("the sigmoid gate", x);
  ops_.Rotate(Random(2, 36), 36, x);
  Record("the rotary embedding", x);
}

void Trial::Products(DType dtype, Quantization quantization, const char* format) {
  constexpr int kOutputs = 20;
  constexpr int kInputs = 576;
  const std::vector<float> wide = RandomValues(kOutputs * kInputs);
  std::vector<std::uint16_t> narrow;
  narrow.reserve(wide.size());
  for (const float value : wide) {
    narrow.push_back(dtype == DType::kFloat16 ? FloatToFloat16(value) : FloatToBFloat16(value));
  }
  const auto bytes =
      dtype == DType::kFloat32 ? std::as_bytes(std::span(wide)) : std::as_bytes(std::span(narrow));
  const auto weight = ops_.CreateWeight({bytes.data(), dtype, kOutputs, kInputs}, quantization);
  const Vector bias = RandomVector(kOutputs);
  for (const int rows : {1, 7}) {
    const Projection projection{weight.get(), &bias, Random(rows, kOutputs), rows > 1};
    ops_.Linear(Random(rows, kInputs), {&projection, 1});
    Record(fmt::format("a matrix product with {} weights", format), projection.out);
  }
}

void Trial::Attention(DType dtype) {
  constexpr int kHeadDim = 24;
  const auto cache =
      ops_.CreateKvCache({.layers = 1, .kv_heads = 1, .head_dim = kHeadDim, .dtype = dtype}, 2);
  // The first call fills both blocks, which then stand for a longer sequence.
  std::array<BlockId, 9> blocks{};
  for (int i = 0; i < Count(blocks); ++i) blocks[i] = BlockId{i % 2};
  for (const auto& [start, rows] : {std::pair{0, 32}, {126, 5}, {131, 1}}) {
    const SequenceSpan sequence{rows, start, blocks};
    const Matrix out = Random(rows, kHeadDim);
    const Matrix qkv = Random(rows, 3 * kHeadDim);
    ops_.Attention(qkv.Cols(0, kHeadDim), qkv.Cols(kHeadDim, kHeadDim),
                   qkv.Cols(2 * kHeadDim, kHeadDim), {&sequence, 1}, {}, *cache, out);
    Record(fmt::format("attention over a {} cache", NameOf(dtype)), out);
  }
}

void Trial::DeltaNet() {
  constexpr StateShape kShape{.layers = 1,
                              .key_heads = 1,
                              .value_heads = 1,
                              .key_dim = 20,
                              .value_dim = 40,
                              .conv_width = 4};
  constexpr int kRows = 4;
  const auto states = ops_.CreateStatePool(kShape, 1);
  const DeltaNetSpec spec{.conv = RandomVector(kShape.conv_width * kShape.channels()),
                          .a_log = RandomVector(1),
                          .dt_bias = RandomVector(1)};
  const DeltaNetInput input{Random(kRows, kShape.channels()), Random(kRows, 1), Random(kRows, 1)};
  const Matrix out = Random(kRows, kShape.value_dim);
  StateSpan sequence{.rows = kRows};
  ops_.DeltaNet(input, {&sequence, 1}, spec, *states, std::nullopt);
  sequence.from = sequence.slot;
  ops_.DeltaNet(input, {&sequence, 1}, spec, *states, out);
  Record("Gated DeltaNet", out);
}

void Trial::Mixture() {
  constexpr int kWidth = 20;
  const auto part = [&] {
    const std::vector<float> values = RandomValues(kWidth * kWidth);
    const std::byte* bytes = std::as_bytes(std::span(values)).data();
    return Expert::Part{
        ops_.CreateWeight({bytes, DType::kFloat32, kWidth, kWidth}, Quantization::kNone)};
  };
  Experts experts{.top_k = 2, .normalize = false, .clamped = ClampedSwiGlu{1.702F, 1}};
  for (int i = 0; i < 3; ++i) experts.routed.push_back({part(), part(), part()});
  const Matrix x = Random(3, kWidth);
  const Matrix out = Random(x.rows, kWidth);
  ops_.AddExperts(x, Random(x.rows, Count(experts.routed)), experts, out);
  Record("a mixture of experts", out);
}

void Trial::Sampling() {
  std::array<SampleSpec, 6> specs;
  for (int row = 0; row < Count(specs); ++row) {
    specs[row] = {.temperature = 0.25F * static_cast<float>(row),
                  .top_k = row % 2 * 50,
                  .top_p = row < 3 ? 1 : 0.8F,
                  .seed = random_() * std::uint64_t{0x9E3779B97F4A7C15},
                  .position = row,
                  .top_logprobs = 2,
                  .logprobs_mode = LogprobsMode::kProcessedLogprobs};
  }
  std::array<Sample, specs.size()> samples;
  ops_.SampleRows(Random(Count(specs), 150), specs, samples);
  Record("sampling", samples);
}

std::vector<float> Trial::RandomValues(int count) {
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random_()) * 0x1p-30F - 1;
  return values;
}

Vector Trial::RandomVector(int size) {
  Vector vector{ops_.Allocate(size), size};
  ops_.Upload(RandomValues(size), {vector.data.get(), 1, size, size});
  return vector;
}

Matrix Trial::Random(int rows, int cols) {
  buffers_.push_back(RandomVector(rows * cols).data);
  return {buffers_.back().get(), rows, cols, cols};
}

void Trial::Record(std::string operation, Matrix x) {
  outcomes_.push_back({std::move(operation), std::vector<float>(x.rows * x.cols)});
  ops_.Download(x, outcomes_.back().values);
  if (observer_) observer_(outcomes_.back().operation);
}

void Trial::Record(std::string operation, std::span<const Sample> samples) {
  std::vector<float> values;
  const auto add = [&](int whole, float value) {
    values.insert(values.end(), {static_cast<float>(whole), value});
  };
  for (const Sample& sample : samples) {
    add(ToIndex(sample.token), static_cast<float>(sample.status));
    if (!sample.scores) continue;
    add(sample.scores->rank, sample.scores->logprob);
    for (const TokenValue& entry : sample.scores->top) add(ToIndex(entry.token), entry.value);
  }
  outcomes_.push_back({std::move(operation), std::move(values)});
  if (observer_) observer_(outcomes_.back().operation);
}

std::optional<std::string> FirstDifference(Ops& tested, Ops& scalar,
                                           const std::function<void(Trial&)>& work) {
  Trial expected(scalar);
  work(expected);
  Trial actual(tested);
  work(actual);
  const auto same = [](float a, float b) {
    return std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b) ||
           (std::isnan(a) && std::isnan(b));
  };
  for (int i = 0; i < Count(expected.outcomes()); ++i) {
    const Trial::Outcome& outcome = expected.outcomes()[i];
    if (!std::ranges::equal(outcome.values, actual.outcomes()[i].values, same)) {
      return outcome.operation;
    }
  }
  return std::nullopt;
}

}  // namespace lockstep
