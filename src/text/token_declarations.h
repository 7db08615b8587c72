#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "text/bpe/json_field.h"
#include "text/tokenizer_config.h"

namespace lockstep {

// Gathers the tokens that the files beside tokenizer.json declare, with the precedence that
// transformers gives them. The files are to be read in the order of the methods, which throw
// ConfigError.
class TokenDeclarations {
 public:
  void ReadConfig(const bpe::JsonField& root);
  // These two files count only if the config has no `added_tokens_decoder`.
  void ReadSpecialTokensMap(const bpe::JsonField& root);
  void ReadAddedTokensFile(const bpe::JsonField& root);

  bool has_added_tokens_decoder() const { return has_decoder_; }

  // Sets the members of `config` that list tokens, adding the defaults of its chosen class.
  void Finish(TokenizerConfig& config);

 private:
  using Role = std::pair<std::string, std::optional<DeclaredToken>>;  // Null withdraws a token.

  void ReadRoles(const bpe::JsonField& object);

  std::vector<Role> roles_;  // A later entry overrides an earlier one.
  std::optional<std::vector<DeclaredToken>> extra_;
  std::vector<DeclaredToken> older_extra_;  // From the token map, used if `extra_` is unset.
  std::map<int, DeclaredToken> numbered_;
  bool has_decoder_ = false;
};

}  // namespace lockstep
