#include "protocol/chat/conversation.h"

#include "protocol/requests/request_limits.h"

namespace lockstep {

Field Conversation::MessageField(std::size_t index) const {
  return Field::At(fmt::format("{}[{}]", messages_field, index));
}

void Conversation::CheckLimits() const {
  const Field all = Field::At(messages_field);
  if (messages.empty()) all.Refuse("must hold at least one message.");
  all.CheckItemCount(messages.size(), limit::kListItems);
  for (std::size_t i = 0; i < messages.size(); ++i) {
    const Message& message = messages[i];
    const Field field = MessageField(i);
    field["role"].CheckShortText(message.role);
    field["content"].CheckItemCount(message.content.size(), limit::kListItems);
    field["tool_calls"].CheckItemCount(message.tool_calls.size(), limit::kListItems);
  }
}

}  // namespace lockstep
