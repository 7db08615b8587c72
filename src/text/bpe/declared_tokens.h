#pragma once

#include <vector>

#include "text/bpe/added_tokens.h"
#include "text/bpe/spellings.h"
#include "text/tokenizer_config.h"

namespace lockstep::bpe {

// The added tokens of a tokenizer.json, amended by those that `config` declares as transformers
// amends them. Adds the new ones to `spellings`. Throws ConfigError.
std::vector<AddedToken> WithDeclaredTokens(std::vector<AddedToken> saved,
                                           const TokenizerConfig& config, Spellings& spellings);

}  // namespace lockstep::bpe
