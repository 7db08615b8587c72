#pragma once

#include <list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "protocol/chat/conversation.h"
#include "protocol/requests/field.h"
#include "protocol/responses/responses_format.h"

// The Responses API has namespaces and custom tools. The model knows only functions, in one flat
// list. All of this throws RequestError.
namespace lockstep {

// The model's name for the function that a past call or a choice refers to by its `namespace` and
// `name`.
std::string ReadFunctionReference(const Field& reference);

// Reads a request's `tools`, `tool_choice` and `parallel_tool_calls`. It owns the schemas that it
// makes for custom tools, so it must outlive the use of the conversation.
class ResponsesTools {
 public:
  ResponsesTools(const Field& body, Conversation& conversation, ResponseSettings& settings);
  ResponsesTools(const ResponsesTools&) = delete;
  ResponsesTools& operator=(const ResponsesTools&) = delete;

 private:
  ToolChoice ReadChoice(const Field& field);
  bool Add(const Field& tool, std::string_view space, std::vector<ToolDefinition>& tools,
           ResponseSettings& settings);

  std::optional<std::set<std::string>> allowed_;  // If set, the other functions are left out.
  std::list<Json> custom_schemas_;
};

}  // namespace lockstep
