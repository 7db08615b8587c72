#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "protocol/chat/message.h"
#include "text/prompt_text.h"

namespace lockstep {

// A message on its way to a chat template, which remembers who wrote each part of it.
struct Turn {
  static Turn From(Message message);

  std::string role;
  Author author = Author::kOperator;  // Who wrote `fields`.
  std::vector<PromptText> parts;      // The content.
  Json fields = Json::object();       // name, tool_call_id, reasoning and tool_calls, if present.
};

// The parts as one text, a line apart.
PromptText JoinParts(const std::vector<PromptText>& parts);

// JSON on one line with a space after each comma and colon, as Python and templates write it.
std::string SpacedJson(const Json& value);

// Sets `messages` among a template's variables, with content as a list of parts or as a string.
// Returns the bytes of the messages, tools and documents that the operator did not write, which
// stay valid until `variables` is changed.
std::vector<QuotedBytes> SetMessages(std::vector<Turn> turns, bool as_parts, Json& variables);

}  // namespace lockstep
