#pragma once

#include <string_view>
#include <vector>

#include "protocol/api_context.h"
#include "protocol/generation.h"

namespace lockstep {

// Tokenises a prompt for `spec`. Refuses one that is far too long without reading all of it.
std::vector<TokenId> EncodePrompt(std::string_view text, bool add_special_tokens,
                                  const GenerationSpec& spec, const ApiContext& context);
std::vector<TokenId> EncodePrompt(const PromptText& prompt, bool add_special_tokens,
                                  const GenerationSpec& spec, const ApiContext& context);

}  // namespace lockstep
