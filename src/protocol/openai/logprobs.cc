#include "protocol/openai/logprobs.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <unordered_set>
#include <utility>

#include <fmt/core.h>

#include "text/detokenizer.h"

namespace lockstep {
namespace {

// JSON has no infinity, and vLLM reports a masked token as -9999.
float Reported(float value) {
  return std::clamp(value, -9999.0F, std::numeric_limits<float>::max());
}

std::span<const TokenValue> Best(const TokenScores& scores, int top) {
  return std::span(scores.top).first(std::min(top, Count(scores.top)));
}

// Calls `visit(entry, rank)` for the position's own token, and then for the others of its best.
template <typename Visit>
void VisitRanked(TokenId chosen, const TokenScores& scores, int top, const Visit& visit) {
  visit(TokenValue{chosen, scores.logprob}, scores.rank);
  const auto best = Best(scores, top);
  int rank = 1;
  for (int i = 0; i < Count(best); ++i) {
    if (i > 0 && best[i].value < best[i - 1].value) rank = i + 1;
    if (best[i].token != chosen) visit(best[i], rank);
  }
}

std::string IdText(TokenId token) { return fmt::format("token_id:{}", ToIndex(token)); }

}  // namespace

std::string LogprobWriter::Text(TokenId token) const {
  if (tokens_as_ids_) return IdText(token);
  std::string text;
  Detokenizer detokenizer(vocabulary_, /*skip_special_tokens=*/false);
  detokenizer.Append(token, text);
  detokenizer.Finish(text);
  return text;
}

void LogprobWriter::WriteChatMembers(TokenValue entry, JsonWriter& json) const {
  json.Key("token").String(Text(entry.token));
  json.Key("logprob").Float(Reported(entry.value));
  json.Key("bytes").Array([&] {
    for (const char byte : vocabulary_.Bytes(entry.token)) json.Int(byte & 0xFF);
  });
}

void LogprobWriter::WriteChatPosition(TokenValue own, std::span<const TokenValue> alternatives,
                                      JsonWriter& json) const {
  json.Object([&] {
    WriteChatMembers(own, json);
    json.Key("top_logprobs").Array([&] {
      for (const TokenValue& entry : alternatives) {
        json.Object([&] { WriteChatMembers(entry, json); });
      }
    });
  });
}

void LogprobWriter::WriteChat(std::span<const TokenRecord> tokens, int top,
                              JsonWriter& json) const {
  json.List(Count(tokens), [this, tokens, top](int index, JsonWriter& item) {
    const TokenRecord& record = tokens[index];
    WriteChatPosition({record.token, record.scores->logprob}, Best(*record.scores, top), item);
  });
}

void LogprobWriter::WriteChatListed(std::span<const TokenRecord> tokens, JsonWriter& json) const {
  json.List(Count(tokens), [this, tokens](int index, JsonWriter& item) {
    const TokenRecord& record = tokens[index];
    std::vector<TokenValue> listed{{record.token, record.scores->logprob}};
    for (const TokenValue& entry : record.scores->top) {
      if (entry.token != record.token) listed.push_back(entry);
    }
    WriteChatPosition(listed.front(), listed, item);
  });
}

void LogprobWriter::WriteRanked(std::span<const TokenRecord> tokens, JsonWriter& json) {
  json.List(Count(tokens), [tokens](int index, JsonWriter& item) {
    const TokenId token = tokens[index].token;
    const TokenScores& scores = *tokens[index].scores;
    const auto members = [&](TokenValue entry, int rank) {
      item.Key("token_id").Int(ToIndex(entry.token));
      item.Key("logprob").Float(Reported(entry.value));
      item.Key("rank").Int(rank);
    };
    item.Object([&] {
      members({token, scores.logprob}, scores.rank);
      item.Key("top_logprobs").Array([&] {
        VisitRanked(token, scores, Count(scores.top), [&](TokenValue entry, int rank) {
          item.Object([&] { members(entry, rank); });
        });
      });
    });
  });
}

// The position's own token comes first. Tokens can share a text, since all parts of characters
// read U+FFFD. The first then goes by that text, and the others by their ids.
void LogprobWriter::WriteByText(const ScoredToken& position, JsonWriter& json) const {
  std::unordered_set<std::string> taken;
  const auto write = [&](TokenValue entry) {
    const std::string text = Text(entry.token);
    json.Key(taken.insert(text).second ? text : IdText(entry.token)).Float(Reported(entry.value));
  };
  json.Object([&] {
    write({position.token, position.scores->logprob});
    for (const TokenValue& entry : Best(*position.scores, position.top)) {
      if (entry.token != position.token) write(entry);
    }
  });
}

void LogprobWriter::WriteCompletion(std::vector<ScoredToken> tokens, JsonWriter& json) const {
  const auto rows = std::make_shared<const std::vector<ScoredToken>>(std::move(tokens));
  const auto column = [&](const char* name, auto write) {
    json.Key(name).List(Count(*rows),
                        [rows, write](int row, JsonWriter& cell) { write((*rows)[row], cell); });
  };
  json.Object([&] {
    column("tokens",
           [this](const ScoredToken& at, JsonWriter& cell) { cell.String(Text(at.token)); });
    column("token_logprobs", [](const ScoredToken& at, JsonWriter& cell) {
      at.scores ? cell.Float(Reported(at.scores->logprob)) : cell.Null();
    });
    column("top_logprobs", [this](const ScoredToken& at, JsonWriter& cell) {
      at.scores ? WriteByText(at, cell) : cell.Null();
    });
    column("text_offset",
           [](const ScoredToken& at, JsonWriter& cell) { cell.Int(at.text_offset); });
  });
}

void LogprobWriter::WriteById(TokenId chosen, const TokenScores& scores, int top,
                              JsonWriter& json) const {
  const auto write = [&](TokenValue entry, int rank) {
    json.Key(std::to_string(ToIndex(entry.token))).Object([&] {
      json.Key("logprob").Float(Reported(entry.value));
      json.Key("rank").Int(rank);
      json.Key("decoded_token").String(Text(entry.token));
    });
  };
  json.Object([&] { VisitRanked(chosen, scores, top, write); });
}

void LogprobWriter::WritePrompt(std::span<const TokenId> prompt,
                                std::span<const TokenScores> scores, int top,
                                JsonWriter& json) const {
  json.List(Count(scores) + 1, [this, prompt, scores, top](int index, JsonWriter& item) {
    index == 0 ? item.Null() : WriteById(prompt[index], scores[index - 1], top, item);
  });
}

}  // namespace lockstep
