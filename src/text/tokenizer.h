#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "base/json_fwd.h"
#include "text/prompt_text.h"
#include "text/tokenizer_config.h"
#include "text/vocabulary.h"

namespace lockstep {

// The BPE tokenizer that a tokenizer.json and its config describe. Immutable, so any thread may use
// it.
class Tokenizer {
 public:
  // Throws a ConfigError that names the file and any part of it that is not supported.
  explicit Tokenizer(const std::filesystem::path& tokenizer_json,
                     const TokenizerConfig& config = {});
  // The same from the content of such a file. Errors name `origin`.
  Tokenizer(Json definition, const std::string& origin, const TokenizerConfig& config);
  ~Tokenizer();

  // `text` is UTF-8. Special tokens spelt in it are recognised either way; `add_special_tokens`
  // asks for those that the file puts around every text, such as a BOS. Throws Error if the text
  // cannot be split.
  std::vector<TokenId> Encode(std::string_view text, bool add_special_tokens) const;

  // Encodes a prompt that a client has written whole. This differs from Encode only for a
  // tekken.json, whose special tokens are then ordinary text, as in mistral_common.
  std::vector<TokenId> EncodeRawPrompt(std::string_view text, bool add_special_tokens) const;

  // As Encode, but an added token is ordinary text if any of its bytes comes from an author who may
  // not write it. If none does and there are no cuts, the ids are those of `prompt.text`.
  std::vector<TokenId> Encode(const PromptText& prompt, bool add_special_tokens) const;

  // Decodes a whole text, as valid UTF-8.
  std::string Decode(std::span<const TokenId> tokens, bool skip_special_tokens) const;

  // A token as the file spells it, such as "Ġthe"; empty if there is none. Find is the inverse.
  std::string_view Spelling(TokenId token) const;
  std::optional<TokenId> Find(std::string_view spelling) const;

  const Vocabulary& vocabulary() const;
  std::vector<TokenId> AddedTokens() const;  // In order.

 private:
  struct Parts;
  class Encoder;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace lockstep
