#pragma once

#include <memory>
#include <optional>

#include "protocol/api_context.h"
#include "protocol/chat/output_rules.h"
#include "protocol/field.h"
#include "protocol/generation.h"

namespace lockstep {

// A conversation to be answered: all of a chat request but how its reply is spelt. Responses and
// Messages are translated into one, so the same conversation gives the same tokens through each.
struct ChatRequest {
  GenerationSpec spec;
  ChatPrompt prompt;
  MessageRules rules;
  Choices choices;
  bool named_tool = false;
};

// Throws Error.
ChatRequest ReadChatRequest(const Field& body, std::optional<int> prompt_logprobs,
                            const ApiContext& context);

Generation MakeGeneration(ChatRequest request, std::unique_ptr<ReplyFormat> format, bool stream,
                          const ApiContext& context);

}  // namespace lockstep
