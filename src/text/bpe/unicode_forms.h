#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace lockstep::bpe {

// NFC, NFD, NFKC or NFKD. They follow utf8proc, whose Unicode is newer than the tokenizers
// library's: that leaves the most recent marks unordered.
struct UnicodeForm {
  // `text` must be valid UTF-8. The `offsets` into it, which are in order, are moved to the same
  // places in the result, or past the marks that combine there.
  std::string operator()(std::string_view text, std::span<std::size_t> offsets) const;

  bool compatible = false;  // The K, which also folds ligatures, widths and the like.
  bool composed = false;
};

}  // namespace lockstep::bpe
