#include "simulator/scenario.h"

#include <algorithm>
#include <string>

#include "harness/hash_executor.h"
#include "harness/toy_grammar.h"

namespace lockstep::test {
namespace {

TokenId RandomToken(Dice& dice) { return TokenId{dice.Between(1, HashExecutor::kPlainTokens - 1)}; }

std::vector<TokenId> RandomPrompt(Dice& dice, int longest,
                                  const std::vector<std::vector<TokenId>>& texts) {
  std::vector<TokenId> prompt;
  if (!texts.empty() && !dice.OneIn(3)) {
    prompt = texts[dice.Between(0, Count(texts) - 1)];
    if (dice.OneIn(2)) prompt.resize(dice.Between(1, Count(prompt)));
  }
  const int added = prompt.empty() ? dice.Between(1, longest) : dice.Pick({0, 1, 2, 9});
  for (int i = 0; i < added; ++i) {
    prompt.push_back(prompt.empty() || dice.OneIn(4) ? RandomToken(dice)
                                                     : HashExecutor::Successor(prompt.back()));
  }
  prompt.resize(std::min(Count(prompt), longest));
  if (dice.OneIn(25)) {
    const TokenId harmful = dice.Pick({HashExecutor::kNanToken, HashExecutor::kFatalToken});
    prompt[dice.Between(0, Count(prompt) - 1)] = harmful;
  }
  return prompt;
}

SamplingOptions RandomSampling(Dice& dice) {
  SamplingOptions options{.temperature = dice.Pick({0.0F, 0.0F, 0.6F, 1.3F}),
                          .top_p = dice.Pick({1.0F, 1.0F, 0.8F}),
                          .top_k = dice.Pick({0, 0, -1, 4}),
                          .min_p = dice.Pick({0.0F, 0.0F, 0.2F}),
                          .presence_penalty = dice.Pick({0.0F, 0.0F, 0.5F}),
                          .frequency_penalty = dice.Pick({0.0F, 0.0F, 0.3F, -0.2F}),
                          .repetition_penalty = dice.Pick({1.0F, 1.0F, 1.2F}),
                          .seed = dice.Bits() % 4};
  if (dice.OneIn(4)) options.logit_bias = {{RandomToken(dice), dice.Pick({-100.0F, 1.5F})}};
  if (dice.OneIn(8)) {
    for (int id = dice.Between(1, 4); id < 20; id += 4)
      options.allowed_token_ids.push_back(TokenId{id});
  }
  if (dice.OneIn(4)) {
    const TokenId first = RandomToken(dice);
    options.bad_words = {{first, HashExecutor::Successor(first)}, {RandomToken(dice)}};
  }
  return options;
}

StopOptions RandomStopping(Dice& dice, int room) {
  StopOptions options{.max_tokens = dice.OneIn(3) ? room : dice.Between(0, room),
                      .include_stop_str_in_output = dice.OneIn(3),
                      .ignore_eos = dice.OneIn(2)};
  if (dice.OneIn(4)) options.min_tokens = dice.Between(0, options.max_tokens);
  if (dice.OneIn(4))
    options.stop = {dice.Pick({"aba", "é ", "dde"}), dice.Pick({"bcd", "€", "aab"})};
  if (dice.OneIn(8)) options.stop_token_ids = {RandomToken(dice)};
  if (dice.OneIn(8)) options.repetition = {.max_pattern_size = dice.Between(1, 8), .min_count = 2};
  return options;
}

}  // namespace

Scenario RandomScenario(Dice& dice) {
  Scenario scenario{.max_model_len = dice.Pick({8, 24, 40, 64}),
                    .fault_odds = dice.Pick({0, 0, 8, 40}),
                    .death_odds = dice.Pick({0, 0, 0, 10, 80})};

  CacheLayout& cache = scenario.cache;
  cache.block_size = dice.Pick({1, 2, 3, 4, 8, 16});
  if (dice.OneIn(3)) cache.windows.push_back(dice.Between(1, 12));
  if (dice.OneIn(12)) cache.windows.front() = dice.Between(1, 20);
  if (dice.OneIn(3)) cache.state_slots = dice.Pick({CacheLayout::kMinStateSlots, 3, 6, 40});
  const int least = cache.BlocksFor(scenario.max_model_len);
  cache.blocks = dice.Pick({least, least + 1, least * 2, least * 5});

  EngineOptions& engine = scenario.engine;
  engine.scheduler = {.policy = dice.Pick({SchedulingPolicy::kFcfs, SchedulingPolicy::kPriority}),
                      .max_num_seqs = dice.Pick({1, 3, 8, 256}),
                      .max_num_batched_tokens = dice.Pick({1, 3, 7, 16, 64, 2048}),
                      .long_prefill_token_threshold = dice.Pick({0, 0, 0, 1, 5}),
                      .max_prefill_stall = Seconds(dice.Pick({0.0, 0.03, 10.0}))};
  engine.speculation = {.num_speculative_tokens = dice.Pick({0, 1, 2, 5, 15, 64}),
                        .adaptive = dice.OneIn(2)};
  if (dice.OneIn(3)) engine.speculation.method = DraftMethod::kSuffix;
  engine.speculation.suffix = {.max_replies = dice.Pick({1, 99}),
                               .max_tokens = dice.Pick({0, 30, 999})};
  if (dice.OneIn(2)) {
    scenario.drafter = {"scripted", dice.Pick({1, 4, 15}), dice.OneIn(2), !dice.OneIn(3)};
  }
  engine.enable_prefix_caching = !dice.OneIn(5);
  engine.logprobs_mode = dice.Pick({LogprobsMode::kRawLogprobs, LogprobsMode::kProcessedLogits});
  engine.eos_tokens = {HashExecutor::kEos};
  engine.input_timeout = Seconds(dice.Pick({0.1, 5.0, 5.0}));
  engine.async_scheduling = !dice.OneIn(4);
  scenario.speed = dice.Pick({1, 50});
  return scenario;
}

Request RandomRequest(Dice& dice, const Scenario& scenario,
                      const std::vector<std::vector<TokenId>>& texts) {
  Request request{.prompt = {RandomPrompt(dice, scenario.max_model_len - 1, texts)},
                  .sampling = RandomSampling(dice),
                  .skip_special_tokens = dice.OneIn(2),
                  .cache_key = {.client = ClientId{dice.Pick({0, 0, 0, 0, 1, 2})},
                                .salt = dice.OneIn(6) ? "salt" : "",
                                .epoch = dice.OneIn(12) ? 1 : 0}};
  if (dice.OneIn(2)) request.group = 1 + 2 * ToIndex(request.cache_key.client) + dice.Between(0, 1);
  request.stopping = RandomStopping(dice, scenario.max_model_len - Count(request.prompt.tokens));
  if (!dice.OneIn(5)) request.logprobs = dice.Between(0, 2);
  if (request.logprobs == 0 && dice.OneIn(2)) request.logprob_token_ids = {RandomToken(dice)};
  if (dice.OneIn(6)) request.prompt_logprobs = dice.Between(0, 1);
  if (dice.OneIn(8)) request.num_speculative_tokens = dice.Pick({0, 1, 100});
  if (dice.OneIn(8) && !texts.empty()) request.prediction = texts.back();
  if (dice.OneIn(4)) {
    using enum ToyGrammar::Ending;
    request.stopping.ignore_eos = false;
    request.grammar = std::make_shared<ToyGrammar>(
        dice.Between(0, 20), dice.OneIn(8) ? dice.Pick({kDeadEnd, kThrow}) : kEos);
  }
  if (scenario.engine.scheduler.policy == SchedulingPolicy::kPriority) {
    request.priority = dice.Between(-2, 2);
  }
  return request;
}

Request RandomChunk(Dice& dice, const Scenario& scenario,
                    const std::vector<std::vector<TokenId>>& texts) {
  Request chunk = RandomRequest(dice, scenario, texts);
  chunk.prompt_logprobs.reset();
  StopOptions& stopping = chunk.stopping;
  if (!dice.OneIn(8)) {
    const int most = CeilDiv(scenario.max_model_len, 6);
    chunk.prompt.tokens.resize(std::min(Count(chunk.prompt.tokens), dice.Between(1, most)));
    stopping.max_tokens = std::min(stopping.max_tokens, dice.Between(1, most));
  }
  stopping.max_tokens = std::max(stopping.max_tokens, 1);
  stopping.min_tokens = std::min(stopping.min_tokens, stopping.max_tokens);
  return chunk;
}

}  // namespace lockstep::test
