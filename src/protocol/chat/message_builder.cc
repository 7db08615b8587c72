#include "protocol/chat/message_builder.h"

#include <algorithm>
#include <iterator>

namespace lockstep {

Message& MessageBuilder::AssistantMessage() {
  has_reply_ = true;
  if (messages_.empty() || messages_.back().role != "assistant") {
    messages_.push_back({.role = "assistant"});
  }
  return messages_.back();
}

void MessageBuilder::AddContent(std::string_view role, std::vector<ContentPart> content) {
  if (role == "assistant") {
    std::ranges::move(content, std::back_inserter(AssistantMessage().content));
  } else {
    messages_.push_back({.role = std::string(role), .content = std::move(content)});
  }
}

void MessageBuilder::AddReasoning(std::string_view text) {
  if (text.empty()) return;
  std::optional<std::string>& reasoning = AssistantMessage().reasoning;
  (reasoning ? *reasoning : reasoning.emplace()) += text;
}

void MessageBuilder::AddCall(ToolCall call) {
  AssistantMessage().tool_calls.push_back(std::move(call));
}

Message& MessageBuilder::AddResult(std::string_view call_id, std::vector<ContentPart> content) {
  messages_.push_back(
      {.role = "tool", .content = std::move(content), .tool_call_id = std::string(call_id)});
  return messages_.back();
}

bool MessageBuilder::CanContinue() const {
  if (messages_.empty()) return false;
  const Message& last = messages_.back();
  return last.role == "assistant" && !last.content.empty() && last.tool_calls.empty();
}

}  // namespace lockstep
