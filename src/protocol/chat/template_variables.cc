#include "protocol/chat/template_variables.h"

#include <string>
#include <utility>

#include "base/json.h"
#include "protocol/chat/chat_prompt.h"

namespace lockstep {
namespace {

Json TemplateTool(const ToolDefinition& tool) {
  if (tool.verbatim != nullptr) return *tool.verbatim;
  Json function = {{"name", tool.name}};
  if (tool.description) function["description"] = *tool.description;
  if (tool.parameters) function["parameters"] = tool.parameters.json();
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
    variables[std::string(kwarg.key())] = kwarg.json();
  }
  variables["add_generation_prompt"] = conversation.end == PromptEnd::kOpensReply;
  return variables;
}

}  // namespace lockstep
