#pragma once

#include <array>
#include <memory>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "text/bpe/json_field.h"
#include "text/bpe/merge_queue.h"
#include "text/bpe/spellings.h"

namespace lockstep::bpe {

// What one thread keeps from word to word of a text.
struct WordScratch {
  struct Symbol {
    TokenId token;
    int previous;
    int next;
  };

  // No word may yield these. Some vocabularies can build a special token from text.
  std::set<TokenId> barred;
  std::vector<Symbol> symbols;  // BPE's linked list, in the order of the word.
  MergeQueue queue;
};

// The "model" of a tokenizer.json, which encodes one word at a time. Borrows the spellings, and
// disregards those that are added after its construction.
class WordModel {
 public:
  // BPE, Unigram, WordPiece or WordLevel.
  static std::unique_ptr<const WordModel> Read(const JsonField& model, const Spellings& spellings);
  virtual ~WordModel() = default;

  // Appends the tokens of `word`, which is valid UTF-8. Throws Error if it has millions of
  // characters, or needs an unknown token that the model lacks.
  virtual void Encode(std::string_view word, WordScratch& scratch,
                      std::vector<TokenId>& ids) const = 0;

 protected:
  // Encoding takes up to 70 bytes of memory for each character of a word.
  static constexpr int kMaxWordSymbols = 1 << 21;
  [[noreturn]] static void RefuseLongWord();

  // Reads "byte_fallback" and "unk_token".
  WordModel(const JsonField& model, const Spellings& spellings);

  std::optional<TokenId> Find(std::string_view spelling) const;
  std::optional<TokenId> FindAllowed(std::string_view spelling, const WordScratch& scratch) const;

  // Whether byte fallback is on, and has a token such as "<0x0A>" for each of `bytes`.
  bool HasByteTokens(std::string_view bytes) const;
  TokenId ByteToken(unsigned char byte) const { return *byte_tokens_[byte]; }

  std::optional<TokenId> unknown() const { return unknown_; }

 private:
  const Spellings* spellings_;
  int size_;
  std::optional<TokenId> unknown_;
  std::array<std::optional<TokenId>, 256> byte_tokens_;
};

}  // namespace lockstep::bpe
