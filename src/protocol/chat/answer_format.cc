#include "protocol/chat/answer_format.h"

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "protocol/chat/turn.h"

namespace lockstep {

Field SchemaIn(const Field& format) {
  return (format["json_schema"] ? format["json_schema"] : format)["schema"];
}

// A forced call gets the text too, since agents force only their first, and the prefix must last.
void ExplainAnswerFormat(const Field& format, Conversation& conversation) {
  if (format.is_object()) conversation.answer_format = format;
  std::vector<Message>& messages = conversation.messages;
  if (conversation.tools.empty() || conversation.tool_choice.mode == ToolChoice::Mode::kNone ||
      conversation.chat_template || messages.empty() || !format.is_object()) {
    return;
  }
  std::string text = "Once you have the results that you need, do not call again. Answer with ";
  const std::string_view type = format["type"].String().value_or("");
  const Field schema = SchemaIn(format);
  if (type == "json_schema" && schema) {
    text += "JSON that follows this schema:\n";
    text += schema.is_string() ? schema.RequiredString() : SpacedJson(schema.json());
  } else if (type == "json_object") {
    text += "a JSON object.";
  } else {
    return;
  }

  const bool instructs = messages.front().role == "system" || messages.front().role == "developer";
  // A first message that is also the last may be continued, so its end must stay its end.
  if (instructs && messages.size() > 1) {
    text.insert(0, "\n");
  } else {
    messages.insert(messages.begin(), {.role = "system"});
  }
  messages.front().content.emplace_back(TextPart{std::move(text), /*untrusted=*/true});
}

}  // namespace lockstep
