#include "protocol/chat/template_probe.h"

#include <string_view>

#include <fmt/format.h>

#include "base/json.h"
#include "protocol/dialects/registry.h"

namespace lockstep {
namespace {

// The tool differs from the functions that are called, so a name in a prompt has only one source.
ToolDefinition ProbeTool() {
  static const Json parameters = ParseJson(
      R"({"type": "object", "properties": {"a": {"type": "string", "description": "A."}}})");
  return {.name = "probe_tool",
          .name_field = Field::At("tools"),
          .description = "F.",
          .parameters = Field(parameters)};
}

Message Said(const char* role, const char* text) {
  return {.role = role, .content = TextContent(text)};
}

// Mistral's templates demand ids of nine characters.
std::string ProbeCallId(int call) { return fmt::format("call0000{}", call); }

Message Called(int count, const char* text = nullptr) {
  Message message{.role = "assistant"};
  if (text != nullptr) message.content = TextContent(text);
  for (int i = 1; i <= count; ++i) {
    message.tool_calls.push_back({.id = ProbeCallId(i),
                                  .name = fmt::format("probe_call{}", i),
                                  .arguments = fmt::format(R"({{"a": "probe_value{}"}})", i)});
  }
  return message;
}

Message Returned(int call) {
  return {
      .role = "tool", .content = TextContent("probe_result"), .tool_call_id = ProbeCallId(call)};
}

bool Shows(const std::optional<std::string>& prompt, std::string_view text) {
  return prompt && prompt->find(text) != std::string::npos;
}

// A template that refuses the request omits nothing, since the client gets an error.
bool Omits(const std::optional<std::string>& prompt, std::string_view text) {
  return prompt && !Shows(prompt, text);
}

bool OmitsCall(const std::optional<std::string>& prompt, int call) {
  return Omits(prompt, fmt::format("probe_call{}", call)) &&
         Omits(prompt, fmt::format("probe_value{}", call));
}

}  // namespace

std::optional<std::string> TemplateProbe::Prompt(std::vector<Message> messages,
                                                 bool with_tools) const {
  Conversation conversation{.messages = std::move(messages)};
  if (with_tools) conversation.tools.push_back(ProbeTool());
  return render_(std::move(conversation));
}

const CallMarkup* TemplateProbe::FindCallMarkup() const {
  const std::vector messages{Said("user", "Hi"), Called(1), Returned(1)};
  std::string text = Prompt(messages, /*with_tools=*/true).value_or("");
  std::erase_if(text, [](char c) { return c == ' ' || c == '\n'; });
  return DetectCallMarkup(text);
}

bool TemplateProbe::PrintsLate(const char* role) const {
  const std::vector messages{Said("system", "a"), Said("user", "b"), Said("assistant", "c"),
                             Said(role, "probe_text"), Said("user", "d")};
  return Shows(Prompt(messages, /*with_tools=*/false), "probe_text");
}

TemplateOmissions TemplateProbe::FindOmissions(bool with_tools) const {
  const auto prompt = [&](const auto&... messages) { return Prompt({messages...}, with_tools); };
  const Message user = Said("user", "Hi");
  const auto instructed = prompt(Said("system", "probe_text"), user);
  const bool omits_tools = Omits(prompt(user), "probe_tool");
  TemplateOmissions omissions{
      .tools = omits_tools && !Shows(instructed, "probe_tool"),
      .tools_without_system = omits_tools && Shows(instructed, "probe_tool"),
      .system = !Shows(instructed, "probe_text")};
  // Some templates print a message's text in place of its calls, and some demand a text.
  for (const char* text : {static_cast<const char*>(nullptr), "Well."}) {
    const auto answered = prompt(user, Called(1, text), Returned(1));
    omissions.calls |= OmitsCall(answered ? answered : prompt(user, Called(1, text), user), 1);
    omissions.later_calls |= OmitsCall(prompt(user, Called(2, text), Returned(1)), 2);
    omissions.results |= Omits(answered, "probe_result");
  }
  return omissions;
}

}  // namespace lockstep
