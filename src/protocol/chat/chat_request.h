#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "protocol/api_context.h"
#include "protocol/chat/conversation.h"
#include "protocol/chat/output_rules.h"
#include "protocol/generation.h"
#include "protocol/requests/sampling_fields.h"

namespace lockstep {

// A conversation to be answered: all of a request but how its reply is spelt. Chat completions,
// Responses and Messages are each read into one, so the same request gives the same tokens through
// all three.
struct ChatRequest {
  Conversation conversation;
  SamplingFields sampling;
  std::optional<Constraint> constraint;  // The format of the output.
  bool include_reasoning = true;
  std::optional<int> thinking_token_budget;
  bool add_special_tokens = false;
  bool cuts_max_tokens = false;  // A limit beyond the end of the context is lowered, not refused.
  std::vector<TokenId> prompt_tokens;  // Unless empty, these valid ids replace the rendered text.
};

// A chat request that is checked, rendered and tokenised. It borrows nothing from the body.
struct PreparedChat {
  GenerationSpec spec;
  ChatPrompt prompt;
  MessageRules rules;
  Choices choices;
  bool named_tool = false;             // The client chose the function that is to be called.
  std::set<std::string> custom_tools;  // The names of the tools that take free text.
};

// Throws Error.
PreparedChat PrepareChat(ChatRequest request, const ApiContext& context);

// The length of the conversation's prompt, which need not fit in the context. Throws Error.
int CountPromptTokens(Conversation conversation, bool add_special_tokens,
                      const ApiContext& context);

Generation MakeGeneration(PreparedChat chat, std::unique_ptr<ReplyFormat> format, bool stream,
                          const ApiContext& context);

}  // namespace lockstep
