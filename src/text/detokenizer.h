#pragma once

#include <string>

#include "base/ids.h"
#include "text/vocabulary.h"

namespace lockstep {

// Turns tokens that continue a text into valid UTF-8, one at a time. An unfinished character waits
// for its last byte; bytes that cannot be part of one become U+FFFD. Borrows the vocabulary.
class Detokenizer {
 public:
  Detokenizer(const Vocabulary& vocabulary, bool skip_special_tokens)
      : vocabulary_(&vocabulary), skip_special_tokens_(skip_special_tokens) {}

  // Appends to `text` the characters that `token` completes.
  void Append(TokenId token, std::string& text);

  // Appends U+FFFD if a character is unfinished.
  void Finish(std::string& text);

 private:
  const Vocabulary* vocabulary_;
  bool skip_special_tokens_;
  std::string pending_;
};

}  // namespace lockstep
