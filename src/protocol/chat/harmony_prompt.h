#pragma once

#include <span>

#include "protocol/field.h"
#include "text/prompt_text.h"

namespace lockstep {

// How a prompt ends.
enum class PromptEnd { kClosed, kOpensReply, kInsideLastMessage };

// Writes a chat request's `messages`, at least one, in Harmony, the format of gpt-oss. The result
// is that of the Harmony renderer as vLLM drives it. `variables` are those that a template would
// get, of which it reads `tools`, `reasoning_effort` and `model_identity`. With
// `system_instructions`, instructions go into system messages and not the developer's. Throws
// RequestError.
PromptText WriteHarmony(std::span<const Field> messages, const Field& variables, PromptEnd end,
                        bool system_instructions);

}  // namespace lockstep
