#pragma once

#include <cstddef>
#include <functional>
#include <span>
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

  // `text` must be valid UTF-8. The `offsets` into it, which are in order, are moved to the same
  // places in the result.
  std::string Apply(std::string_view text, std::span<std::size_t> offsets = {}) const;

 private:
  std::vector<std::function<std::string(std::string_view, std::span<std::size_t>)>> steps_;
};

}  // namespace lockstep::bpe
