#include "executor/drafting/confidence.h"

#include <algorithm>
#include <cmath>

#include "ops/math.h"
#include "ops/noise.h"

namespace lockstep {
namespace {

constexpr int kRivals = 8;

// By about this much, a drafter's logit differs from the model's.
constexpr double kLogitError = 1;

}  // namespace

void AskForRivals(SampleSpec& spec) {
  spec.top_logprobs = kRivals;
  spec.logprobs_mode = LogprobsMode::kProcessedLogprobs;
}

// If each logit has an error with Gumbel's distribution, the chance that the winner stays ahead is
// its share of a softmax over the scores.
float ConfidenceOf(const SampleSpec& spec, const Sample& sample) {
  const bool greedy = spec.temperature == 0;
  const auto score_of = [&](TokenId token, float logprob) -> double {
    if (greedy) return logprob;
    return logprob + math::GumbelNoise(RandomBits(ToIndex(token), spec.position, spec.seed));
  };
  const TokenScores& scores = sample.scores.value();
  const double winner = score_of(sample.token, scores.logprob);
  const double sharpness = (greedy ? 1 : spec.temperature) / kLogitError;
  const auto threat_of = [&](double score) {
    return math::Exp(std::min(score - winner, 0.0) * sharpness);
  };

  double threats = 0;
  double unlisted = 1 - math::Exp(double{scores.logprob});
  for (const auto [token, logprob] : scores.top) {
    if (token == sample.token) continue;
    threats += threat_of(score_of(token, logprob));
    unlisted -= math::Exp(double{logprob});
  }
  // The best of the other tokens scores as one token with all their probability would.
  if (unlisted > 0) threats += threat_of(math::Log(unlisted));
  return static_cast<float>(1 / (1 + threats));
}

float JoinConfidences(float first, float second) {
  const float right = std::sqrt(first * second);
  const float wrong = std::sqrt((1 - first) * (1 - second));
  return right + wrong > 0 ? right / (right + wrong) : first;
}

}  // namespace lockstep
