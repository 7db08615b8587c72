#include "protocol/chat/chat_translation.h"

#include <utility>

namespace lockstep {

ChatTranslation::ChatTranslation(Field body) : body_(std::move(body)) {
  for (const char* name : {"n", "logprobs", "top_logprobs", "max_completion_tokens",
                           "add_generation_prompt", "parallel_tool_calls"}) {
    Alias(name, Field(nullptr, name));
  }
}

void ChatTranslation::Alias(std::string_view name, Field value) {
  std::erase_if(replaced_, [&](const auto& entry) { return entry.first == name; });
  replaced_.emplace_back(name, std::move(value));
}

void ChatTranslation::Set(std::string_view name, Json value, const Field& source) {
  Alias(name, Field(&values_.emplace_back(std::move(value)), source.name()));
}

void ChatTranslation::SetTools(Json tools, Json choice) {
  if (tools.empty()) {
    tools = nullptr;
    if (choice == "auto") choice = nullptr;
  }
  Set("tools", std::move(tools), body_["tools"]);
  Set("tool_choice", std::move(choice), body_["tool_choice"]);
}

Json& Conversation::AssistantTurn() {
  if (messages_.empty() || messages_.back()["role"] != "assistant") {
    messages_.push_back({{"role", "assistant"},
                         {"content", Json::array()},
                         {"reasoning", nullptr},
                         {"tool_calls", nullptr}});
  }
  return messages_.back();
}

void Conversation::AddMessage(std::string_view role, Json texts) {
  if (role != "assistant") {
    return messages_.push_back({{"role", role}, {"content", std::move(texts)}});
  }
  Json& content = AssistantTurn()["content"];
  if (texts.is_string()) return content.push_back(std::move(texts));
  for (Json& text : texts) content.push_back(std::move(text));
}

void Conversation::AddReasoning(std::string_view text) {
  if (text.empty()) return;
  Json& reasoning = AssistantTurn()["reasoning"];
  if (reasoning.is_null()) reasoning = "";
  reasoning.get_ref<std::string&>() += text;
}

void Conversation::AddCall(std::string_view id, std::string_view name, Json arguments) {
  AssistantTurn()["tool_calls"].push_back(
      {{"id", id},
       {"type", "function"},
       {"function", {{"name", name}, {"arguments", std::move(arguments)}}}});
}

void Conversation::AddResult(std::string_view call_id, Json texts) {
  messages_.push_back({{"role", "tool"}, {"tool_call_id", call_id}, {"content", std::move(texts)}});
}

bool Conversation::CanContinue() const {
  if (messages_.empty()) return false;
  const Json& last = messages_.back();
  return last["role"] == "assistant" && !last["content"].empty() && last["tool_calls"].is_null();
}

Json ChatTool(std::string_view name, const Field& tool, const Field& parameters) {
  Json function = {{"name", name}};
  if (const auto text = tool["description"].String()) function["description"] = *text;
  if (parameters) {
    if (!parameters.json().is_object()) parameters.Refuse("must be an object.");
    function["parameters"] = parameters.json();
  }
  if (const auto strict = tool["strict"].Bool()) function["strict"] = *strict;
  return {{"type", "function"}, {"function", std::move(function)}};
}

Json NamedChoice(std::string_view name) {
  return {{"type", "function"}, {"function", {{"name", name}}}};
}

Json ChatResponseFormat(const Field& format) {
  if (!format) return nullptr;
  const std::string_view type = *format["type"].Required().String();
  if (type == "text" || type == "json_object") return {{"type", type}};
  if (type != "json_schema") {
    format["type"].Refuse("must be text, json_object or json_schema, not {}.", Quote(type));
  }
  return {{"type", type}, {"json_schema", {{"schema", format["schema"].Required().json()}}}};
}

}  // namespace lockstep
