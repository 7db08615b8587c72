#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "protocol/chat/message.h"

namespace lockstep {

// Builds messages for an API that lists text, reasoning and calls one by one. Whatever the
// assistant says, thinks and calls between two other messages becomes one message, which is how
// templates expect it.
class MessageBuilder {
 public:
  explicit MessageBuilder(std::vector<Message> earlier = {}) : messages_(std::move(earlier)) {}

  void AddContent(std::string_view role, std::vector<ContentPart> content);
  void AddReasoning(std::string_view text);
  void AddCall(ToolCall call);
  void AddResult(std::string_view call_id, std::vector<ContentPart> content);

  // Whether the last message is the assistant's, with content and without calls.
  bool CanContinue() const;

  std::vector<Message> Finish() && { return std::move(messages_); }

 private:
  Message& AssistantMessage();

  std::vector<Message> messages_;
};

}  // namespace lockstep
