#pragma once

#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "text/prompt_text.h"

// Gemma 4's notation for values is JSON without blanks, in which keys are bare and a string stands
// between two tokens with nothing escaped: {city:<|"|>Köln<|"|>,days:[1,2]}
namespace lockstep {

inline constexpr std::string_view kGemmaQuote = "<|\"|>";

// Appends `value` as a model wrote it. A key that would be misread without quotes gets them.
void AppendGemmaLiteral(const Json& value, PromptText& out);

std::string GemmaLiteral(const Json& value);
std::string GemmaKey(std::string_view key);

}  // namespace lockstep
