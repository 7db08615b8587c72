#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/ids.h"
#include "text/bpe/word_model.h"

namespace lockstep::bpe {

// Byte-pair encoding, in O(n log n) time.
//
// A model that has "first_ranked" in place of "merges" is tiktoken's: any two tokens from that id
// on merge if together they spell a third, and the lowest id goes first. Only text/tiktoken.cc
// writes that key, since no list of merges breaks ties as tiktoken does.
class Model final : public WordModel {
 public:
  Model(const JsonField& model, const Spellings& spellings);

  void Encode(std::string_view word, WordScratch& scratch,
              std::vector<TokenId>& ids) const override;

 private:
  struct Merge {
    int rank;
    TokenId merged;
  };

  void ReadMerges(const JsonField& list);
  void DeriveMerges(const Spellings& spellings);
  void SplitIntoCharacters(std::string_view word, WordScratch& scratch) const;
  void Propose(int position, WordScratch& scratch) const;

  bool whole_words_first_;
  bool fuse_unknown_;
  TokenId first_ranked_;  // No word yields a token before it.
  std::unordered_map<char32_t, TokenId> characters_;
  std::unordered_map<std::uint64_t, Merge> merges_;  // By pair of ids.
};

}  // namespace lockstep::bpe
