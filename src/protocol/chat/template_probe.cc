#include "protocol/chat/template_probe.h"

#include <string_view>

#include <fmt/format.h>

#include "base/json.h"
#include "protocol/dialects/registry.h"

namespace lockstep {
namespace {

// The tool differs from the functions that are called, so a name in a prompt has only one source.
constexpr std::string_view kProbeTools = R"([{"type": "function", "function": {
  "name": "probe_tool", "description": "F.", "parameters":
  {"type": "object", "properties": {"a": {"type": "string", "description": "A."}}}}}])";

Json Said(const char* role, const char* content) { return {{"role", role}, {"content", content}}; }

// Mistral's templates demand ids of nine characters.
Json Called(int count, const char* text = nullptr) {
  Json message = {{"role", "assistant"}};
  if (text != nullptr) message["content"] = text;
  for (int i = 1; i <= count; ++i) {
    const Json function = {{"name", fmt::format("probe_call{}", i)},
                           {"arguments", {{"a", fmt::format("probe_value{}", i)}}}};
    message["tool_calls"].push_back(
        {{"id", fmt::format("call0000{}", i)}, {"type", "function"}, {"function", function}});
  }
  return message;
}

Json Returned(int call) {
  return {{"role", "tool"},
          {"tool_call_id", fmt::format("call0000{}", call)},
          {"content", "probe_result"}};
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

std::optional<std::string> TemplateProbe::Prompt(const Json& messages, bool with_tools) const {
  Json body = {{"messages", messages}};
  if (with_tools) body["tools"] = ParseJson(kProbeTools);
  return render_(body);
}

const CallMarkup* TemplateProbe::FindCallMarkup() const {
  const Json messages = Json::array({Said("user", "Hi"), Called(1), Returned(1)});
  std::string text = Prompt(messages, /*with_tools=*/true).value_or("");
  std::erase_if(text, [](char c) { return c == ' ' || c == '\n'; });
  return DetectCallMarkup(text);
}

bool TemplateProbe::PrintsLate(const char* role) const {
  const Json messages = Json::array({Said("system", "a"), Said("user", "b"), Said("assistant", "c"),
                                     Said(role, "probe_text"), Said("user", "d")});
  return Shows(Prompt(messages, /*with_tools=*/false), "probe_text");
}

TemplateOmissions TemplateProbe::FindOmissions(bool with_tools) const {
  const auto prompt = [&](const auto&... messages) {
    return Prompt(Json::array({messages...}), with_tools);
  };
  const Json user = Said("user", "Hi");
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
