#pragma once

#include <optional>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "base/ids.h"
#include "text/bpe/word_model.h"

namespace lockstep::bpe {

// SentencePiece's unigram model: a word becomes the pieces whose scores have the greatest sum.
class Unigram final : public WordModel {
 public:
  Unigram(const JsonField& model, const Spellings& spellings);

  void Encode(std::string_view word, WordScratch& scratch,
              std::vector<TokenId>& ids) const override;

 private:
  // The last piece of the best way to spell a word up to some byte.
  struct Step {
    double total = 0;
    int start = -1;  // Negative while no way is known.
    TokenId token{};
  };

  std::vector<Step> FindBestSteps(std::string_view word, const WordScratch& scratch) const;
  void EncodeUnknown(std::string_view run, const WordScratch& scratch,
                     std::vector<TokenId>& ids) const;

  std::vector<double> scores_;                     // By id.
  std::unordered_set<std::string_view> prefixes_;  // What some longer piece begins with.
  std::optional<TokenId> unknown_id_;
  double unknown_score_;
};

}  // namespace lockstep::bpe
