#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/chat/conversation.h"
#include "protocol/chat/tool_set.h"
#include "protocol/requests/field.h"
#include "protocol/responses/responses_format.h"

// The Responses API has namespaces, custom tools and a search for tools. The model knows only
// functions, in one flat list. All of this throws RequestError.
namespace lockstep {

// The function that stands for a search that the client runs.
inline constexpr const char* kToolSearch = "tool_search";

// The model's name for the function that a past call or a choice refers to by its `namespace` and
// `name`.
std::string ReadFunctionReference(const Field& reference);

// Collects the tools of a request and of its items.
class ResponsesTools {
 public:
  // Reads the request's `tools`. Borrows `settings`, and keeps their tools up to date.
  ResponsesTools(const Field& list, ResponseSettings& settings);

  // Adds tools, or replaces them. Those that come `late`, after a reply, stay out of the template's
  // list. Returns the parts of a system message that tells the model of them.
  std::vector<ContentPart> Add(const Field& list, bool late);

  // Applies the `tools` of a configuration_update item, and returns the same.
  std::vector<ContentPart> Update(const Field& update, bool late);

  // Loads the tools that a search has found, and returns its result as the model reads it.
  std::string Load(const Field& list);

  // Reads `tool_choice` and `parallel_tool_calls`, and gives the conversation its tools.
  void Finish(const Field& body, Conversation& conversation);

 private:
  struct Function {
    ToolDefinition definition;
    ClientTool tool;
  };

  std::vector<Function> Flatten(const Field& tool, std::string_view space = "");
  Function ReadSearch(const Field& tool);
  void Define(Function function);
  std::string Resolve(const Field& reference) const;
  ToolChoice ReadChoice(const Field& field) const;

  std::map<std::string, ClientTool>& known_;
  ToolSet set_;
  bool model_can_search_ = false;
  // Each member's name repeats its namespace, so the size of the body does not bound this.
  std::int64_t name_bytes_ = 0;
};

}  // namespace lockstep
