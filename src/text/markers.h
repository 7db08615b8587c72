#pragma once

#include <string_view>
#include <vector>

#include "base/ids.h"
#include "text/tokenizer.h"
#include "text/tokenizer_config.h"

namespace lockstep {

// The value of PromptText::markers for prompts that `source` writes: the added tokens that it
// spells, apart from words and white space, which some vocabularies add too. If the config has
// `chat_control_tokens`, that list decides instead.
std::vector<TokenId> FindMarkers(std::string_view source, const Tokenizer& tokenizer,
                                 const TokenizerConfig& config);

}  // namespace lockstep
