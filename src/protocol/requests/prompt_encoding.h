#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/api_context.h"
#include "protocol/generation.h"

namespace lockstep {

// Tokenises a prompt for `spec`, and truncates it if `spec` says so, sparing the special tokens
// that were added. Refuses one that is far too long without reading all of it.
std::vector<TokenId> EncodePrompt(std::string_view text, bool add_special_tokens,
                                  const GenerationSpec& spec, const ApiContext& context);
std::vector<TokenId> EncodePrompt(const PromptText& prompt, bool add_special_tokens,
                                  const GenerationSpec& spec, const ApiContext& context);

// The same, for a caller that is to show the prompt's text.
struct EncodedPrompt {
  std::vector<TokenId> tokens;
  std::optional<std::string> truncated_text;  // What is left of the text, if any of it was cut.
};
EncodedPrompt EncodeEchoedPrompt(std::string_view text, bool add_special_tokens,
                                 const GenerationSpec& spec, const ApiContext& context);

// Throws a RequestError if a request to tokenise, detokenise or count has more `tokens` than
// --max-tokenize-tokens allows.
void CheckTokenizeLimit(int tokens, const ApiContext& context);

}  // namespace lockstep
