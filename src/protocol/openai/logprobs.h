#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "engine/request.h"
#include "protocol/replies/json_writer.h"
#include "text/vocabulary.h"

namespace lockstep {

// A position in a completion's text.
struct ScoredToken {
  TokenId token{};
  const TokenScores* scores = nullptr;  // Null for the first token of a prompt.
  std::int64_t text_offset = 0;
  int top = 0;  // The most alternatives to show.
};

// Writes the shapes in which replies carry log-probabilities, each with at most `top`
// alternatives at a position. Borrows the vocabulary. The positions are a JsonWriter::List, so this
// writer and the scores must outlive the text.
class LogprobWriter {
 public:
  LogprobWriter(const Vocabulary& vocabulary, bool tokens_as_ids)
      : vocabulary_(vocabulary), tokens_as_ids_(tokens_as_ids) {}

  // [{token, logprob, bytes, top_logprobs}].
  void WriteChat(std::span<const TokenRecord> tokens, int top, JsonWriter& json) const;
  // The same with all the alternatives, and the position's own token before them.
  void WriteChatListed(std::span<const TokenRecord> tokens, JsonWriter& json) const;

  // [{token_id, logprob, rank, top_logprobs}]. The position's own token comes first there too.
  static void WriteRanked(std::span<const TokenRecord> tokens, JsonWriter& json);

  // {"tokens", "token_logprobs", "top_logprobs", "text_offset"}.
  void WriteCompletion(std::vector<ScoredToken> tokens, JsonWriter& json) const;

  // [null, {id: {logprob, rank, decoded_token}}]. `scores` begins at the second token.
  void WritePrompt(std::span<const TokenId> prompt, std::span<const TokenScores> scores, int top,
                   JsonWriter& json) const;

 private:
  std::string Text(TokenId token) const;
  void WriteChatMembers(TokenValue entry, JsonWriter& json) const;
  void WriteChatPosition(TokenValue own, std::span<const TokenValue> alternatives,
                         JsonWriter& json) const;
  void WriteByText(const ScoredToken& position, JsonWriter& json) const;
  void WriteById(TokenId chosen, const TokenScores& scores, int top, JsonWriter& json) const;

  const Vocabulary& vocabulary_;
  bool tokens_as_ids_;
};

}  // namespace lockstep
