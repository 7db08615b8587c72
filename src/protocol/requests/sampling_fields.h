#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "protocol/api_context.h"
#include "protocol/generation.h"

namespace lockstep {

// How a request samples and where it stops, as its client gave it and under the APIs' names. What
// is unset takes the model's default, or else the server's.
struct SamplingFields {
  int n = 1;
  std::optional<int> best_of;

  std::optional<float> temperature;
  std::optional<float> top_p;
  std::optional<int> top_k;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::optional<float> presence_penalty;
  std::optional<float> frequency_penalty;
  std::optional<std::int64_t> seed;  // If it is unset or -1, one is drawn.
  std::vector<TokenValue> logit_bias;
  std::vector<std::string> bad_words;
  std::optional<std::vector<TokenId>> allowed_token_ids;

  std::optional<int> max_tokens;
  bool echo = false;  // The reply repeats the prompt, so `max_tokens` may be zero.
  int min_tokens = 0;
  std::vector<std::string> stop;
  bool include_stop_str_in_output = false;
  std::vector<TokenId> stop_token_ids;
  bool ignore_eos = false;
  RepetitionOptions repetition;

  // Numbers of alternatives, which the caller has checked against --max-logprobs.
  std::optional<int> logprobs;
  std::optional<int> prompt_logprobs;
  std::vector<TokenId> logprob_token_ids;  // Unless empty, these replace the output's alternatives.
  std::optional<bool> skip_special_tokens;
  int stream_interval = 1;

  Truncation truncation;
  std::optional<int> num_speculative_tokens;
  std::optional<std::string> prediction;
  std::optional<std::string> cache_salt;
  std::int64_t priority = 0;

  // The names that errors give to the two fields that each API spells in its own way.
  const char* max_tokens_field = "max_tokens";
  const char* stop_field = "stop";
};

// Checks the fields, fills in defaults and tokenises text. The result has no prompts yet, and
// MakeChoices checks the rest once it has. Throws Error.
GenerationSpec ResolveSampling(SamplingFields fields, const ApiContext& context);

}  // namespace lockstep
