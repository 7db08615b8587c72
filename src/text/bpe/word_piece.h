#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "text/bpe/word_model.h"

// The models that only look pieces up. A word that they cannot spell becomes the unknown token.
namespace lockstep::bpe {

// Takes the longest piece each time. Pieces after a word's first carry a prefix, such as "##".
class WordPiece final : public WordModel {
 public:
  WordPiece(const JsonField& model, const Spellings& spellings);

  void Encode(std::string_view word, WordScratch& scratch,
              std::vector<TokenId>& ids) const override;

 private:
  bool AppendPieces(std::string_view word, const WordScratch& scratch,
                    std::vector<TokenId>& ids) const;

  std::string prefix_;
  int max_characters_;
};

// Has one token for each word.
class WordLevel final : public WordModel {
 public:
  WordLevel(const JsonField& model, const Spellings& spellings);

  void Encode(std::string_view word, WordScratch& scratch,
              std::vector<TokenId>& ids) const override;
};

}  // namespace lockstep::bpe
