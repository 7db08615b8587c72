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
  MessageBuilder() = default;
  // Goes on with messages that have been answered.
  explicit MessageBuilder(std::vector<Message> answered)
      : messages_(std::move(answered)), has_reply_(true) {}

  void AddContent(std::string_view role, std::vector<ContentPart> content);
  void AddReasoning(std::string_view text);
  void AddCall(ToolCall call);
  Message& AddResult(std::string_view call_id, std::vector<ContentPart> content);

  // Whether any message is the assistant's.
  bool HasReply() const { return has_reply_; }

  // Whether the last message is the assistant's, with content and without calls.
  bool CanContinue() const;

  std::vector<Message> Finish() && { return std::move(messages_); }

 private:
  Message& AssistantMessage();

  std::vector<Message> messages_;
  bool has_reply_ = false;
};

}  // namespace lockstep
