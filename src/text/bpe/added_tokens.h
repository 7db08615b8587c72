#pragma once

#include <bitset>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "text/bpe/json_field.h"
#include "text/bpe/pre_tokenizer.h"
#include "text/bpe/spellings.h"

namespace lockstep::bpe {

// A token that is found in the text as a whole, before any word is cut or merged.
struct AddedToken {
  TokenId id;
  std::string content;  // Not empty.
  bool special;
  bool normalized;   // Is looked for after normalisation, not before.
  bool single_word;  // Only where no letter or digit touches it.
  bool lstrip;       // Swallows the white space before it.
  bool rstrip;       // Swallows the white space after it.
};

// Reads the "added_tokens" of a tokenizer.json, and adds the new ones to `spellings`.
std::vector<AddedToken> ReadAddedTokens(const JsonField& list, Spellings& spellings);

// Finds added tokens in text: the leftmost, and of those the longest.
class TokenFinder {
 public:
  // Whether the token that is spelt at this offset is to be that token, and not ordinary text.
  using Filter = std::function<bool(const AddedToken& token, std::size_t offset)>;

  explicit TokenFinder(std::vector<AddedToken> tokens);

  bool empty() const { return tokens_.empty(); }

  // Works through `text` in order, appending tokens to `ids` and passing on what lies between.
  void Split(std::string_view text, bool opens_text, const Filter& admits, const PieceSink& between,
             std::vector<TokenId>& ids) const;

 private:
  const AddedToken* LongestAt(std::string_view text, std::size_t offset,
                              const Filter& admits) const;

  std::vector<AddedToken> tokens_;  // Sorted by content.
  std::bitset<256> first_bytes_;
};

}  // namespace lockstep::bpe
