#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "text/bpe/json_field.h"

namespace lockstep::bpe {

// Receives pieces of valid UTF-8, none empty. `opens_text` marks one that nothing precedes.
using PieceSink = std::function<void(std::string_view piece, bool opens_text)>;

// The "pre_tokenizer" of a tokenizer.json, which cuts text into the words that tokens stay
// within.
class PreTokenizer {
 public:
  using Step = std::function<void(std::string_view piece, bool opens_text, const PieceSink& next)>;

  explicit PreTokenizer(const JsonField& stage);

  // A sink that passes the words of each piece to `words`. It borrows this object.
  PieceSink Into(PieceSink words) const;

 private:
  std::vector<Step> steps_;
};

}  // namespace lockstep::bpe
