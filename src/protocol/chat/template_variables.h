#pragma once

#include "base/json_fwd.h"
#include "protocol/chat/conversation.h"

namespace lockstep {

struct ChatOptions;
struct TokenizerConfig;

// The variables of a chat template, but for `messages`, which SetMessages adds. Harmony prompts are
// written from these too, so that `chat_template_kwargs` reaches them.
Json TemplateVariables(const Conversation& conversation, const TokenizerConfig& config,
                       const ChatOptions& options);

}  // namespace lockstep
