#include "text/bpe/word_piece.h"

#include <algorithm>
#include <cstddef>
#include <optional>

#include "text/utf8.h"

namespace lockstep::bpe {

WordPiece::WordPiece(const JsonField& model, const Spellings& spellings)
    : WordModel(model, spellings),
      prefix_(model["continuing_subword_prefix"].RequiredString()),
      // The look-ups for a word grow with the square of its length.
      max_characters_(*model["max_input_chars_per_word"].Required().Int(0, 256)) {
  model.AllowOnly(
      {"type", "vocab", "unk_token", "continuing_subword_prefix", "max_input_chars_per_word"});
  model["unk_token"].Required();
}

bool WordPiece::AppendPieces(std::string_view word, const WordScratch& scratch,
                             std::vector<TokenId>& ids) const {
  for (std::string_view prefix; !word.empty(); prefix = prefix_) {
    std::string piece = std::string(prefix).append(word);
    std::optional<TokenId> token;
    // Part of a character is in no vocabulary, so the piece may shrink byte by byte.
    while (!(token = FindAllowed(piece, scratch))) {
      piece.pop_back();
      if (piece.size() == prefix.size()) return false;
    }
    ids.push_back(*token);
    word.remove_prefix(piece.size() - prefix.size());
  }
  return true;
}

void WordPiece::Encode(std::string_view word, WordScratch& scratch,
                       std::vector<TokenId>& ids) const {
  const std::size_t before = ids.size();
  const auto characters = std::ssize(word) - std::ranges::count_if(word, IsContinuationByte);
  if (characters <= max_characters_ && AppendPieces(word, scratch, ids)) return;
  ids.resize(before);
  ids.push_back(*unknown());
}

WordLevel::WordLevel(const JsonField& model, const Spellings& spellings)
    : WordModel(model, spellings) {
  model.AllowOnly({"type", "vocab", "unk_token"});
  model["unk_token"].Required();
}

void WordLevel::Encode(std::string_view word, WordScratch& scratch,
                       std::vector<TokenId>& ids) const {
  ids.push_back(FindAllowed(word, scratch).value_or(*unknown()));
}

}  // namespace lockstep::bpe
