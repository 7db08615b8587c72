#pragma once

#include <cstdint>
#include <vector>

#include "base/ids.h"
#include "ops/sample.h"

namespace lockstep {

// How a request chooses its tokens, under the API's names.
struct SamplingOptions {
  static constexpr float kGreedyBelow = 1e-5F;

  float temperature = 1;
  float top_p = 1;
  int top_k = 0;  // 0 and -1 keep all.
  float min_p = 0;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  float repetition_penalty = 1;
  std::uint64_t seed = 0;

  std::vector<TokenValue> logit_bias;      // Clamped to ±100. Of a repeated token, the last holds.
  std::vector<TokenId> allowed_token_ids;  // Empty allows all.
  std::vector<std::vector<TokenId>> bad_words;  // The output completes none of these.

  bool greedy() const { return temperature < kGreedyBelow; }
};

// Throws a RequestError for the first option that is out of range.
void Validate(const SamplingOptions& options, int vocab_size);

// Throws a RequestError for `field` unless `token` is below `vocab_size` and not negative.
void ValidateToken(TokenId token, int vocab_size, const char* field);

}  // namespace lockstep
