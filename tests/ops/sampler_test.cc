#include "ops/cpu/sampler.h"

#include <algorithm>
#include <cmath>
#include <random>

#include <gtest/gtest.h>

#include "harness.h"
#include "reference.h"
#include "support/environment.h"

namespace lockstep::test {
namespace {

using enum LogprobsMode;

Sample SampleOf(std::vector<float> logits, const SampleSpec& spec) {
  return cpu::Sampler(cpu::SupportedIsas().back()).Run(logits, spec);
}

// Each option is set in about a third of the specs.
SampleSpec RandomSpec(int vocabulary, std::mt19937_64& random) {
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  const auto between = [&](float low, float high) {
    return std::uniform_real_distribution(low, high)(random);
  };
  const auto tokens = [&](int one_in) {
    std::vector<TokenId> picked;
    for (int token = below(3) == 0 ? 0 : vocabulary; token < vocabulary; ++token) {
      if (below(one_in) == 0) picked.push_back(TokenId{token});
    }
    return picked;
  };
  SampleSpec spec{.allowed = tokens(2), .banned = tokens(4), .repeated = tokens(3)};
  // Options keep logits on a grid, so that a tie is a tie at any precision.
  spec.repetition_penalty = below(2) == 0 ? 2 : 0.5F;
  for (const TokenId token : tokens(5)) spec.bias.push_back({token, (below(33) - 16) / 4.0F});
  for (const TokenId token : tokens(5)) spec.penalties.push_back({token, below(9) / 4.0F});
  if (below(5) > 0) spec.temperature = between(0.2F, 2);
  if (below(3) == 0) spec.min_p = between(0, 0.3F);
  if (below(3) == 0) spec.top_k = 1 + below(below(2) == 0 ? 5 : vocabulary + 2);
  if (below(3) == 0) spec.top_p = between(0.01F, 1);
  spec.seed = random();
  spec.position = below(1 << 20);
  if (below(10) == 0) spec.given = TokenId{below(vocabulary)};
  if (below(4) > 0) spec.top_logprobs = below(2) == 0 ? below(6) : below(vocabulary + 2);
  spec.logprobs_mode = static_cast<LogprobsMode>(below(4));
  if (spec.top_logprobs == 0 && !spec.given) {
    for (int token = vocabulary - 1; token >= 0; token -= 1 + token / 2) {
      spec.scored_tokens.push_back(TokenId{token});
    }
  }
  return spec;
}

void ExpectClose(const Sample& actual, const Sample& expected) {
  ASSERT_EQ(actual.status, expected.status);
  ASSERT_EQ(actual.token, expected.token);
  ASSERT_EQ(actual.scores.has_value(), expected.scores.has_value());
  if (!expected.scores) return;
  ASSERT_EQ(actual.scores->rank, expected.scores->rank);
  ASSERT_TRUE(std::ranges::equal(actual.scores->top, expected.scores->top, {}, &TokenValue::token,
                                 &TokenValue::token));
  std::vector<float> values{actual.scores->logprob};
  std::vector<double> exact{expected.scores->logprob};
  for (const TokenValue& entry : actual.scores->top) values.push_back(entry.value);
  for (const TokenValue& entry : expected.scores->top) exact.push_back(entry.value);
  ASSERT_LT(WorstError(values, exact), 1e-6);
}

TEST(Sampler, AgreesWithSortingOnEveryBackend) {
  std::vector<cpu::Sampler> samplers;
  for (const Backend& backend : Backends()) samplers.emplace_back(backend.kernels->sampling);
  std::mt19937_64 random(1);
  const std::vector sizes{1, 2, 15, 16, 20, 65, 257, 1100, 2500};
  for (int trial = 0; trial < (FullRun() ? 20000 : 900); ++trial) {
    SCOPED_TRACE(trial);
    const int vocabulary = sizes[trial % sizes.size()];
    std::vector<float> logits = RandomNormal(vocabulary, trial, 0.5F + trial % 5);
    const float grid = trial % 2 == 0 ? 2 : 4096;
    for (float& z : logits) z = std::round(z * grid) / grid;
    const SampleSpec spec = RandomSpec(vocabulary, random);

    std::vector<Sample> samples;
    for (cpu::Sampler& sampler : samplers) {
      std::vector<float> row = logits;
      samples.push_back(sampler.Run(row, spec));
      ASSERT_EQ(samples.back(), samples.front());
    }
    ASSERT_NO_FATAL_FAILURE(ExpectClose(samples.front(), ReferenceSample(logits, spec)));
  }
}

TEST(Sampler, AgreesWithSortingOnALargeVocabularyInABatch) {
  constexpr int kVocabulary = 151'936;
  const std::vector<SampleSpec> specs{
      {.top_logprobs = 20},
      {.temperature = 1, .seed = 1, .top_logprobs = 0},
      {.temperature = 1, .top_p = 0.9F, .top_logprobs = 3, .logprobs_mode = kProcessedLogprobs},
      {.temperature = 0.6F, .top_k = 20, .top_p = 0.95F, .seed = ~std::uint64_t{0}},
  };
  const std::vector<float> logits = RandomNormal(Count(specs) * kVocabulary, 1, 3);
  std::vector<float> rows = logits;
  std::vector<Sample> samples(specs.size());
  Backend{"", &cpu::VectorKernelsFor(cpu::SupportedIsas().back())}.Create(3)->SampleRows(
      {rows.data(), Count(specs), kVocabulary, kVocabulary}, specs, samples);
  for (int i = 0; i < Count(specs); ++i) {
    const auto row = std::span(logits).subspan(i * kVocabulary, kVocabulary);
    ExpectClose(samples[i], ReferenceSample(row, specs[i]));
  }
}

TEST(Sampler, TheNoiseIsFiniteAtBothEnds) {
  EXPECT_NEAR(cpu::GumbelNoise(0), 33 * std::log(2.0), 1e-9);
  EXPECT_NEAR(cpu::GumbelNoise(0xFFFFFFFF), -std::log(33 * std::log(2.0)), 1e-9);
}

TEST(Sampler, ReportsARowThatIsNotFiniteEvenIfTheTokenIsBanned) {
  for (const Backend& backend : Backends()) {
    for (const float bad : {std::nanf(""), HUGE_VALF, -HUGE_VALF}) {
      for (const int token : {0, 9, 20}) {
        std::vector<float> row(21, 1);
        row[token] = bad;
        EXPECT_EQ(cpu::Sampler(backend.kernels->sampling).Run(row, {.banned = {TokenId{token}}}),
                  Sample{.status = SampleStatus::kNotFinite});
      }
    }
  }
}

TEST(Sampler, ReportsThatNoTokenIsLeft) {
  const SampleSpec spec{
      .allowed = {TokenId{1}}, .banned = {TokenId{1}}, .bias = {{TokenId{1}, 100}}};
  EXPECT_EQ(SampleOf({1, 2, 3}, spec).status, SampleStatus::kAllMasked);
}

TEST(Sampler, ExtremeOptionsGiveASoundResult) {
  const std::vector<float> logits{-2, 3, 0, 9, 4, -7};
  const std::vector repeated{TokenId{0}, TokenId{1}, TokenId{2}, TokenId{5}};
  const std::vector<std::pair<SampleSpec, int>> cases{
      {{.repeated = repeated, .repetition_penalty = 1e-30F, .temperature = 1e-5F}, 1},
      {{.repeated = repeated, .repetition_penalty = 1e-45F, .temperature = 0.5F}, 1},
      {{.allowed = {TokenId{0}, TokenId{5}},
        .repeated = repeated,
        .repetition_penalty = 1e30F,
        .temperature = 1e-5F},
       0},
      {{.allowed = {TokenId{5}},
        .repeated = repeated,
        .repetition_penalty = 3e38F,
        .temperature = 1},
       5},
      {{.bias = {{TokenId{5}, 100}}, .temperature = 0.01F, .top_p = 0.5F}, 5},
      {{.temperature = 1e-40F}, 3},
      {{.temperature = 1e30F, .top_k = 1}, 3},
      {{.temperature = 2, .top_p = 1e-9F}, 3},
      {{.temperature = 2, .min_p = 1}, 3},
  };
  for (auto [spec, winner] : cases) {
    spec.top_logprobs = Count(logits);
    for (const LogprobsMode mode : {kProcessedLogprobs, kProcessedLogits}) {
      spec.logprobs_mode = mode;
      for (spec.seed = 0; spec.seed < 5; ++spec.seed) {
        const Sample sample = SampleOf(logits, spec);
        ASSERT_EQ(sample.status, SampleStatus::kOk);
        EXPECT_EQ(sample.token, TokenId{winner});
        EXPECT_EQ(sample.scores->rank, 1);
        EXPECT_TRUE(std::isfinite(sample.scores->logprob));
        for (const TokenValue& entry : sample.scores->top) EXPECT_LT(entry.value, HUGE_VALF);
      }
    }
  }
}

TEST(Sampler, DrawsFollowTheSoftmaxAndNoOther) {
  constexpr int kDraws = 30000;
  constexpr double kLimit = 4;  // Exceeded by chance once in 30,000 times.
  const std::vector<float> logits = RandomNormal(80, 7, 0.8F);
  cpu::Sampler sampler(cpu::SupportedIsas().back());
  for (SampleSpec spec : std::vector<SampleSpec>{{.temperature = 1},
                                                 {.temperature = 0.7F, .top_p = 0.8F},
                                                 {.temperature = 1.3F, .top_k = 50},
                                                 {.temperature = 1, .min_p = 0.1F}}) {
    const std::vector<double> right = LogSoftmax(ProcessedLogits(logits, spec));
    std::vector<double> sharper = right;
    for (double& z : sharper) z *= 1.2;

    for (const bool across_seeds : {true, false}) {
      std::vector<int> counts(logits.size());
      for (int draw = 0; draw < kDraws; ++draw) {
        spec.seed = across_seeds ? draw : 42;
        spec.position = across_seeds ? 9 : draw;
        std::vector<float> row = logits;
        ++counts[ToIndex(sampler.Run(row, spec).token)];
      }
      EXPECT_LT(std::abs(ChiSquaredScore(counts, right)), kLimit) << spec.temperature;
      EXPECT_GT(ChiSquaredScore(counts, LogSoftmax(sharper)), kLimit) << spec.temperature;
    }
  }
}

}  // namespace
}  // namespace lockstep::test
