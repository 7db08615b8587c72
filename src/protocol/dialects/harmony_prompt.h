#pragma once

#include "protocol/chat/conversation.h"
#include "protocol/requests/field.h"
#include "text/prompt_text.h"

namespace lockstep {

// Writes a conversation of at least one message in Harmony, the format of gpt-oss. The result is
// that of the Harmony renderer as vLLM drives it. `variables` are those that a template would get,
// of which this reads `tools`, `reasoning_effort` and `model_identity`. With `system_instructions`,
// instructions go into system messages and not the developer's. Throws RequestError.
PromptText WriteHarmony(const Conversation& conversation, const Field& variables,
                        bool system_instructions);

}  // namespace lockstep
