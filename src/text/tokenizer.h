#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "text/vocabulary.h"

namespace lockstep {

// The BPE tokenizer that a tokenizer.json describes. Immutable, so any thread may use it.
class Tokenizer {
 public:
  // Throws a ConfigError that names the file and any part of it that is not supported.
  explicit Tokenizer(const std::filesystem::path& tokenizer_json);
  ~Tokenizer();

  // `text` is UTF-8. Special tokens spelt in it are recognised either way; `add_special_tokens`
  // asks for those that the file puts around every text, such as a BOS. Throws Error if the text
  // cannot be split.
  std::vector<TokenId> Encode(std::string_view text, bool add_special_tokens) const;

  // A whole text, as valid UTF-8.
  std::string Decode(std::span<const TokenId> tokens, bool skip_special_tokens) const;

  // A token as the file spells it, such as "Ġthe"; empty if there is none. And the inverse.
  std::string_view Spelling(TokenId token) const;
  std::optional<TokenId> Find(std::string_view spelling) const;

  const Vocabulary& vocabulary() const;

 private:
  struct Parts;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace lockstep
