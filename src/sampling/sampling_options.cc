#include "sampling/sampling_options.h"

#include <cmath>

#include "base/error.h"

namespace lockstep {
namespace {

// Callers write the rule so that a NaN breaks it.
void Require(bool holds, const char* field, const char* rule, float value) {
  if (!holds) throw RequestError(field, "{} must be {}, got {}.", field, rule, value);
}

}  // namespace

void ValidateToken(TokenId token, int vocab_size, const char* field) {
  if (ToIndex(token) < 0 || ToIndex(token) >= vocab_size) {
    throw RequestError(field,
                       "Token id {} in {} is out of vocabulary: the model has {} ids, from 0.",
                       ToIndex(token), field, vocab_size);
  }
}

void Validate(const SamplingOptions& options, int vocab_size) {
  Require(options.temperature >= 0 && std::isfinite(options.temperature), "temperature",
          "a finite number of at least 0", options.temperature);
  Require(options.top_p > 0 && options.top_p <= 1, "top_p", "in (0, 1]", options.top_p);
  Require(options.top_k >= -1, "top_k", "at least 1, or 0 or -1 to keep all tokens",
          static_cast<float>(options.top_k));
  Require(options.min_p >= 0 && options.min_p <= 1, "min_p", "in [0, 1]", options.min_p);
  Require(std::abs(options.presence_penalty) <= 2, "presence_penalty", "in [-2, 2]",
          options.presence_penalty);
  Require(std::abs(options.frequency_penalty) <= 2, "frequency_penalty", "in [-2, 2]",
          options.frequency_penalty);
  Require(options.repetition_penalty > 0 && std::isfinite(options.repetition_penalty),
          "repetition_penalty", "a finite number above 0", options.repetition_penalty);

  for (const auto& [token, bias] : options.logit_bias) {
    ValidateToken(token, vocab_size, "logit_bias");
    Require(!std::isnan(bias), "logit_bias", "made of numbers", bias);
  }
  for (const TokenId token : options.allowed_token_ids) {
    ValidateToken(token, vocab_size, "allowed_token_ids");
  }
  for (const auto& word : options.bad_words) {
    if (word.empty()) throw RequestError("bad_words", "bad_words cannot hold an empty word.");
    for (const TokenId token : word) ValidateToken(token, vocab_size, "bad_words");
  }
}

}  // namespace lockstep
