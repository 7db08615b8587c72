#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/json_fwd.h"

namespace lockstep {

struct TextPart {
  std::string text;
  bool untrusted = false;  // It counts as a user's text even in a system message.
};

// One part of a message's content. Each kind of content is an alternative.
using ContentPart = std::variant<TextPart>;

// A call that the model made in an earlier turn.
struct ToolCall {
  std::optional<std::string> id;
  std::string name;
  // Text, which is kept as the model spelt it, or a value that is borrowed from the request's body.
  // Empty text means that there are no arguments.
  std::variant<std::string, const Json*> arguments;
  // If set, the object that a chat completion's client wrote, borrowed from its body. Templates get
  // that object, since they may print any of its keys, in its order.
  const Json* verbatim = nullptr;
};

// One turn of a conversation, whichever API it came through.
struct Message {
  // Usually system, developer, user, assistant or tool. A template may know others.
  std::string role;
  std::vector<ContentPart> content;
  std::optional<std::string> name;          // Of its author, or of the tool whose result it is.
  std::optional<std::string> tool_call_id;  // Of the call whose result it is.
  std::optional<std::string> reasoning;
  std::vector<ToolCall> tool_calls;
};

// Content that is one text.
std::vector<ContentPart> TextContent(std::string_view text);

// The text that stands for `part` in a prompt.
std::string_view TextOf(const ContentPart& part);

// The texts of all the parts, with `separator` between them.
std::string JoinTexts(std::span<const ContentPart> content, std::string_view separator);

// How large some messages are, not counting what they borrow.
struct MessagesSize {
  std::int64_t text_bytes = 0;
  std::int64_t values = 0;        // Messages, parts, calls and the JSON values in calls' arguments.
  std::int64_t memory_bytes = 0;  // An estimate that errs on the high side.
};
MessagesSize Measure(const std::vector<Message>& messages);

}  // namespace lockstep
