#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/bpe/json_field.h"

namespace lockstep::bpe {

// The "normalizer" of a tokenizer.json: NFC, Prepend and Replace. NFC follows utf8proc, whose
// Unicode is newer than the tokenizers library's: that leaves the most recent marks unordered.
class Normalizer {
 public:
  explicit Normalizer(const JsonField& stage);

  // `text` must be valid UTF-8.
  std::string Apply(std::string_view text) const;

 private:
  std::vector<std::function<std::string(std::string_view)>> steps_;
};

}  // namespace lockstep::bpe
