#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/ids.h"

namespace lockstep {

// Which values a reply calls log-probabilities: the model's, or those left after every option.
enum class LogprobsMode { kRawLogprobs, kRawLogits, kProcessedLogprobs, kProcessedLogits };

struct TokenValue {
  TokenId token{};
  float value = 0;

  bool operator==(const TokenValue&) const = default;
};

// A set of tokens: bit t % 32 of word t / 32. Tokens past the last word are not in it.
using TokenMask = std::vector<std::uint32_t>;

inline bool Contains(const TokenMask& mask, TokenId token) {
  const auto id = static_cast<std::uint32_t>(token);
  return id / 32 < mask.size() && (mask[id / 32] >> id % 32 & 1) != 0;
}

// All that decides the token of one row of logits z, in the order in which it applies. Plain
// values: history has been folded into the lists. No list but `banned` repeats a token.
struct SampleSpec {
  // If set, all others become -inf, even for raw log-probabilities. Shared only to save copies.
  std::shared_ptr<const TokenMask> grammar_mask;

  std::vector<TokenId> allowed;   // Unless empty, all others become -inf.
  std::vector<TokenId> banned;    // These become -inf.
  std::vector<TokenValue> bias;   // z += value.
  std::vector<TokenId> repeated;  // z > 0 ? z / repetition_penalty : z * repetition_penalty.
  float repetition_penalty = 1;
  std::vector<TokenValue> penalties;  // z -= value.

  float temperature = 0;  // Zero takes the largest z, and ignores what follows down to `position`.
  float min_p = 0;
  int top_k = 0;  // Zero keeps all.
  float top_p = 1;
  // The token is argmax(z + g), with Gumbel noise g keyed by (seed, position, token). Ties go to
  // the lower id.
  std::uint64_t seed = 0;
  int position = 0;  // Of the token being chosen, counted from the start of the prompt.

  // If set, nothing is drawn: this token is scored. For the log-probabilities of a prompt.
  std::optional<TokenId> given;
  // If set, the result has scores, with this many of the best tokens.
  std::optional<int> top_logprobs;
  LogprobsMode logprobs_mode = LogprobsMode::kRawLogprobs;
  // Unless empty, the scores list these tokens in place of the best, and `top_logprobs` is zero.
  std::vector<TokenId> scored_tokens;
};

struct TokenScores {
  float logprob = 0;            // May be -inf, here and in `top`.
  int rank = 0;                 // 1 + the number of tokens with a greater value.
  std::vector<TokenValue> top;  // Best first and ties by id, or the spec's `scored_tokens`.

  bool operator==(const TokenScores&) const = default;
};

enum class SampleStatus {
  kOk,
  kNotFinite,  // The model's row held a NaN or an infinity.
  kAllMasked,  // The options left no token.
};

struct Sample {
  SampleStatus status = SampleStatus::kOk;
  TokenId token{};
  std::optional<TokenScores> scores;

  bool operator==(const Sample&) const = default;
};

}  // namespace lockstep
