#include "harness/workload.h"

#include "harness/dice.h"

namespace lockstep::test {
namespace {

TokenId RandomToken(Dice& dice) { return TokenId{dice.Between(20, 399)}; }

std::vector<TokenId> RepetitiveText(Dice& dice, int length) {
  const int period = dice.Between(1, 9);
  std::vector<TokenId> text;
  text.reserve(length);
  for (int i = 0; i < length; ++i) {
    text.push_back(i < period || dice.OneIn(10) ? RandomToken(dice) : text[i - period]);
  }
  return text;
}

SamplingOptions RandomSampling(Dice& dice, const std::vector<TokenId>& prompt) {
  SamplingOptions options{.temperature = dice.Pick({0.0F, 0.0F, 0.7F, 1.2F}),
                          .top_p = dice.Pick({1.0F, 1.0F, 0.85F}),
                          .top_k = dice.Pick({0, 0, 20}),
                          .min_p = dice.Pick({0.0F, 0.0F, 0.1F}),
                          .presence_penalty = dice.Pick({0.0F, 0.0F, 0.4F}),
                          .frequency_penalty = dice.Pick({0.0F, 0.0F, 0.1F}),
                          .repetition_penalty = dice.Pick({1.0F, 1.0F, 1.1F}),
                          .seed = dice.Bits()};
  if (dice.OneIn(2)) options.allowed_token_ids = {prompt.back(), TokenId{10}, TokenId{11}};
  if (dice.OneIn(3)) options.logit_bias = {{prompt.back(), 2}, {RandomToken(dice), -100}};
  if (dice.OneIn(6)) options.bad_words = {{TokenId{10}, TokenId{11}}};
  return options;
}

}  // namespace

std::vector<Request> MixedRequests(int count) {
  Dice dice(1);
  const std::vector<std::vector<TokenId>> openings{
      {}, {}, RepetitiveText(dice, 21), RepetitiveText(dice, 70)};
  std::vector<Request> requests(count);
  for (Request& request : requests) {
    request.prompt.tokens = openings[dice.Between(0, Count(openings) - 1)];
    const int length = dice.OneIn(20) ? dice.Between(100, 140) : dice.Between(1, 24);
    for (const TokenId token : RepetitiveText(dice, length)) request.prompt.tokens.push_back(token);
    request.sampling = RandomSampling(dice, request.prompt.tokens);
    request.stopping.max_tokens = dice.Between(1, 40);
    if (dice.OneIn(5)) request.stopping.min_tokens = dice.Between(0, request.stopping.max_tokens);
    if (dice.OneIn(10)) request.stopping.stop_token_ids = {TokenId{11}};
    if (dice.OneIn(10)) request.stopping.stop = {"e "};
    request.logprobs = dice.Between(0, 3);
    if (dice.OneIn(10)) request.prompt_logprobs = 1;
  }
  return requests;
}

}  // namespace lockstep::test
