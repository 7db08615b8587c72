#include "protocol/chat/template_variables.h"

#include <string>
#include <utility>

#include "base/json.h"
#include "protocol/chat/chat_prompt.h"

namespace lockstep {
namespace {

// As in vLLM, a tool has these keys in this order whatever the client wrote, and null for a missing
// description or schema.
Json TemplateTool(const ToolDefinition& tool) {
  Json function = {{"name", tool.name},
                   {"description", tool.description ? Json(*tool.description) : Json()},
                   {"parameters", tool.parameters ? tool.parameters.json() : Json()}};
  if (tool.strict) function["strict"] = *tool.strict;
  if (tool.loading != ToolDefinition::Loading::kListed) function["defer_loading"] = true;
  return {{"type", "function"}, {"function", std::move(function)}};
}

}  // namespace

// Later sources override earlier ones. An empty list stays null, which is what transformers passes.
Json TemplateVariables(const Conversation& conversation, const TokenizerConfig& config,
                       const ChatOptions& options) {
  Json variables = Json::object();
  for (const auto& [role, spelling] : config.special_tokens) variables[role] = spelling;

  Json& tools = variables["tools"];
  if (!options.exclude_tools_when_tool_choice_none ||
      conversation.tool_choice.mode != ToolChoice::Mode::kNone) {
    for (const ToolDefinition& tool : conversation.tools) tools.push_back(TemplateTool(tool));
  }
  Json& documents = variables["documents"];
  for (const Field& document : conversation.documents) documents.push_back(document.json());

  if (options.default_kwargs) variables.update(*options.default_kwargs);
  if (auto effort = conversation.reasoning_effort) {
    const auto& renamed = options.reasoning_effort_map;
    if (const auto entry = renamed.find(*effort); entry != renamed.end()) effort = entry->second;
    variables["reasoning_effort"] = *effort;
    variables["enable_thinking"] = *effort != "none";
  }
  if (conversation.enable_thinking) variables["enable_thinking"] = *conversation.enable_thinking;
  for (const Field& kwarg : conversation.template_kwargs) {
    // vLLM takes "auto" to leave a variable unset, and prefers the request's own effort.
    if (kwarg.is_string() && kwarg.String() == "auto") continue;
    if (kwarg.key() == "reasoning_effort" && conversation.reasoning_effort) continue;
    variables[std::string(kwarg.key())] = kwarg.json();
  }
  variables["add_generation_prompt"] = conversation.end == PromptEnd::kOpensReply;
  return variables;
}

}  // namespace lockstep
