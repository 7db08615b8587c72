#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/ids.h"
#include "text/bpe/json_field.h"
#include "text/bpe/merge_queue.h"
#include "text/bpe/spellings.h"

namespace lockstep::bpe {

// The "model" of a tokenizer.json: byte-pair encoding of one word at a time. Borrows the
// spellings, and disregards those that are added after its construction.
class Model {
 public:
  // Buffers that one thread reuses from word to word.
  class Scratch {
   public:
    // From now on no merge makes `token`. Some vocabularies can build a special token from text.
    void Bar(TokenId token) { barred_.insert(token); }

   private:
    friend class Model;

    struct Symbol {
      TokenId token;
      int previous;
      int next;
    };

    std::vector<Symbol> symbols_;  // A linked list, in the order of the word.
    MergeQueue queue_;
    std::set<TokenId> barred_;
  };

  Model(const JsonField& model, const Spellings& spellings);

  // Appends the tokens of `word`, which is valid UTF-8, in O(n log n) time. Throws Error if it
  // has millions of characters.
  void Encode(std::string_view word, Scratch& scratch, std::vector<TokenId>& ids) const;

 private:
  struct Merge {
    int rank;
    TokenId merged;
  };

  void ReadMerges(const JsonField& list);
  std::optional<TokenId> Find(std::string_view spelling) const;
  void SplitIntoCharacters(std::string_view word, Scratch& scratch) const;
  void Propose(int position, Scratch& scratch) const;

  const Spellings* spellings_;
  int size_;
  bool whole_words_first_;
  bool fuse_unknown_;
  std::optional<TokenId> unknown_;
  std::array<std::optional<TokenId>, 256> byte_tokens_;  // "<0x0A>", with byte fallback only.
  std::unordered_map<char32_t, TokenId> characters_;
  std::unordered_map<std::uint64_t, Merge> merges_;  // By pair of ids.
};

}  // namespace lockstep::bpe
