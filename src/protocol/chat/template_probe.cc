#include "protocol/chat/template_probe.h"

#include <algorithm>
#include <array>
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
  // Some templates read the first part of a reply, even beside calls.
  for (const char* text : {static_cast<const char*>(nullptr), ""}) {
    const std::vector messages{Said("user", "Hi"), Called(1, text), Returned(1)};
    if (const auto prompt = Prompt(messages, /*with_tools=*/true)) return DetectCallMarkup(*prompt);
  }
  return nullptr;
}

// Some templates print a late instruction, but at the start, where it changes the cached prefix.
bool TemplateProbe::PrintsInPlace(const char* role) const {
  const auto follows_reply = [&](const Message& fourth, const Message& fifth) {
    const auto prompt = Prompt(
        {Said("system", "a"), Said("user", "b"), Said("assistant", "probe_reply"), fourth, fifth},
        /*with_tools=*/false);
    if (!Shows(prompt, "probe_text")) return false;
    return !Shows(prompt, "probe_reply") ||
           prompt->find("probe_reply") < prompt->find("probe_text");
  };
  const Message instruction = Said(role, "probe_text");
  return follows_reply(instruction, Said("user", "d")) &&
         follows_reply(Said("user", "d"), instruction);
}

bool TemplateProbe::RefusesOnly(const std::vector<Message>& odd,
                                const std::vector<Message>& usual) const {
  return std::ranges::any_of(std::array{false, true}, [&](bool with_tools) {
    return !Prompt(odd, with_tools) && Prompt(usual, with_tools);
  });
}

TemplateDemands TemplateProbe::FindDemands() const {
  const Message user = Said("user", "Hi");
  const std::vector loop{user, Called(1), Returned(1)};
  std::vector long_ids = loop;
  long_ids[1].tool_calls.front().id = long_ids[2].tool_call_id = "call_0123456789abcdef";
  const std::vector answered{user, Said("assistant", "a"), user};
  std::vector unanswered{user, Said("assistant", ""), user};
  const bool no_empty_reply = RefusesOnly(unanswered, answered);
  unanswered[1].reasoning = "a";
  return {.no_developer = !PrintsInPlace("developer"),
          .system_first = !PrintsInPlace("system"),
          .no_system = RefusesOnly({Said("system", "a"), user}, {user}),
          .alternation = RefusesOnly({user, user}, {user}),
          .reply_after_results = RefusesOnly({user, Called(1), Returned(1), user}, loop),
          .no_empty_reply = no_empty_reply,
          .no_bare_reasoning = RefusesOnly(unanswered, answered),
          .reply_needs_part = RefusesOnly(loop, {user, Called(1, ""), Returned(1)}),
          .short_call_ids = RefusesOnly(long_ids, loop)};
}

std::optional<std::string> TemplateProbe::PromptAt(const char* effort) const {
  return render_({.messages = {Said("user", "Hi")}, .reasoning_effort = effort});
}

bool TemplateProbe::KnowsEffortNoThink() const {
  const std::optional<std::string> off = PromptAt("no_think");
  const std::optional<std::string> on = PromptAt("high");
  return off && on && off != on;
}

bool TemplateProbe::KnowsEffortNone() const {
  const std::optional<std::string> none = PromptAt("none");
  return none && std::ranges::none_of(std::array{"low", "medium", "high", "xhigh", "max"},
                                      [&](const char* effort) { return PromptAt(effort) == none; });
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
  // Others fail on any call, as those do that want its arguments as text.
  omissions.calls |= prompt(user, Said("assistant", "Well."), user) &&
                     !prompt(user, Called(1), Returned(1)) && !prompt(user, Called(1), user) &&
                     !prompt(user, Called(1, "Well."), Returned(1)) &&
                     !prompt(user, Called(1, "Well."));
  omissions.later_calls |=
      !prompt(user, Called(2), Returned(1), Returned(2)) && prompt(user, Called(1), Returned(1));
  return omissions;
}

}  // namespace lockstep
