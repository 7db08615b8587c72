#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/ids.h"
#include "text/bpe/json_field.h"

namespace lockstep::bpe {

// Tokens as tokenizer.json spells them, by id and by spelling.
class Spellings {
 public:
  // `vocab` gives ids by spelling, or lists a spelling and a score for each id.
  explicit Spellings(const JsonField& vocab);
  Spellings(const Spellings&) = delete;
  Spellings& operator=(const Spellings&) = delete;

  // The id of `spelling`, which is the next free one if it is new.
  TokenId Add(std::string_view spelling);

  int size() const { return Count(by_id_); }
  std::string_view Of(TokenId token) const;  // Empty if there is no such token.
  std::optional<TokenId> Find(std::string_view spelling) const;

 private:
  std::deque<std::string> by_id_;  // Never moves its elements, which the keys below point into.
  std::unordered_map<std::string_view, TokenId> ids_;
};

}  // namespace lockstep::bpe
