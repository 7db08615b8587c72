#include "protocol/responses/responses_tools.h"

#include <utility>

#include "protocol/chat/chat_fields.h"
#include "protocol/replies/json_writer.h"
#include "protocol/requests/request_limits.h"

namespace lockstep {
namespace {

std::string FunctionName(std::string_view space, const Field& tool) {
  return fmt::format("{}{}{}", space, space.empty() ? "" : "__", ReadToolName(tool["name"]));
}

// A custom tool takes free text. The model sees a function with one string, and reads any grammar
// as that string's description.
Json CustomToolSchema(const Field& tool) {
  Json input = {{"type", "string"}};
  if (const auto grammar = tool["format"]["definition"].String()) {
    input["description"] = fmt::format("Text that follows this grammar:\n{}", *grammar);
  }
  return {{"type", "object"},
          {"properties", {{kCustomInput, std::move(input)}}},
          {"required", Json::array({kCustomInput})}};
}

}  // namespace

std::string ReadFunctionReference(const Field& reference) {
  return FunctionName(reference["namespace"].String().value_or(""), reference);
}

ResponsesTools::ResponsesTools(const Field& body, Conversation& conversation,
                               ResponseSettings& settings) {
  ToolChoice& choice = conversation.tool_choice = ReadChoice(body["tool_choice"]);
  // Unlike chat completions, this API allows "auto" without tools.
  if (choice.mode == ToolChoice::Mode::kAuto) choice.mode.reset();
  choice.parallel = body["parallel_tool_calls"].Bool().value_or(true);

  JsonWriter offered(settings.echoed.emplace_back("tools", "").second);
  offered.Array([&] {
    for (const Field& tool : body["tools"].Items(limit::kListItems)) {
      if (Add(tool, "", conversation.tools, settings)) offered.Raw(tool.Dump());
    }
  });
}

ToolChoice ResponsesTools::ReadChoice(const Field& field) {
  if (!field) return {};
  if (field.is_string()) return {.mode = ReadToolChoiceMode(field.RequiredString(), field)};
  const std::string_view type = field["type"].ShortText();
  if (type == "function" || type == "custom") {
    return {.mode = ToolChoice::Mode::kNamed, .name = ReadFunctionReference(field)};
  }
  if (type != "allowed_tools") {
    field.Refuse("asks for the built-in tool {}, which this server lacks.", Quote(type));
  }
  allowed_.emplace();
  for (const Field& tool : field["tools"].Required().Items(limit::kListItems)) {
    if (tool["name"]) allowed_->insert(ReadFunctionReference(tool));
  }
  return {.mode = ReadToolChoiceMode(field["mode"].String().value_or("auto"), field)};
}

// Returns false for a tool that OpenAI's servers would run, such as web search. Codex offers those
// to every model, so they are left out and not refused.
bool ResponsesTools::Add(const Field& tool, std::string_view space,
                         std::vector<ToolDefinition>& tools, ResponseSettings& settings) {
  const std::string_view type = tool["type"].ShortText();
  if (type == "namespace" && space.empty()) {
    const std::string_view name = ReadToolName(tool["name"]);
    for (const Field& member : tool["tools"].Items(limit::kListItems)) {
      Add(member, name, tools, settings);
    }
    return true;
  }
  const bool custom = type == "custom";
  if (!custom && type != "function") return false;
  const std::string name = FunctionName(space, tool);
  if (allowed_ && !allowed_->contains(name)) return true;
  if (Count(tools) == limit::kListItems) {
    tool.Refuse("is one tool too many; the limit is {}.", limit::kListItems);
  }
  const Field parameters =
      custom ? Field(custom_schemas_.emplace_back(CustomToolSchema(tool))) : tool["parameters"];
  tools.push_back(ReadFlatTool(name, tool, parameters));
  settings.tools[name] = {tool["name"].RequiredString(), std::string(space), custom};
  return true;
}

}  // namespace lockstep
