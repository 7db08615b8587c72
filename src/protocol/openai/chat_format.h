#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "protocol/api_context.h"
#include "protocol/generation.h"
#include "protocol/openai/openai_format.h"

namespace lockstep {

// What a chat completion shows of one conversation.
struct ShownConversation {
  std::string role;                        // Of the reply.
  std::string echo;                        // The text that goes before the reply's content.
  std::optional<std::string> prompt_text;  // Set if it was asked for.
  int past_calls = 0;
};

// What a chat completion needs to know beyond what a completion does.
struct ChatReplyOptions {
  std::vector<ShownConversation> conversations;  // One for each prompt.
  bool named_tool = false;             // The client chose the function that is to be called.
  std::set<std::string> custom_tools;  // The names of the tools that take free text.
  const CallMarkup* call_markup = nullptr;
  // In a batch, the members that describe a prompt are in each choice, and not at the top level.
  bool batch = false;
};

// The format of a chat completion. Borrows the context.
std::unique_ptr<ReplyFormat> CreateChatFormat(OpenAiReplyOptions options, ChatReplyOptions chat,
                                              const GenerationSpec& spec,
                                              const ApiContext& context);

}  // namespace lockstep
