#include "protocol/chat/chat_fields.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "protocol/requests/request_limits.h"

namespace lockstep {
namespace {

ContentPart ReadPart(const Field& part) {
  if (part.is_string()) return TextPart{part.RequiredString()};
  const std::string_view type =
      part["type"].String().value_or(part["image_url"] ? "image_url" : "text");
  if (type == "text" || type == "input_text" || type == "output_text") {
    return TextPart{part["text"].RequiredString()};
  }
  if (type == "refusal" || type == "thinking") return TextPart{part[type].RequiredString()};
  part.Refuse("has the type {}, but only text is supported.", Quote(type));
}

}  // namespace

std::vector<ContentPart> ReadContent(const Field& content) {
  if (content.is_string()) return TextContent(content.RequiredString());
  if (content && !content.is_list()) content.Refuse("must be a string or a list of parts.");
  std::vector<ContentPart> parts;
  for (const Field& part : content.Items(limit::kListItems)) parts.push_back(ReadPart(part));
  return parts;
}

ToolDefinition ReadFlatTool(std::string name, const Field& tool, const Field& parameters) {
  if (parameters && !parameters.is_object()) parameters.Refuse("must be an object.");
  return {.name = std::move(name),
          .name_field = tool["name"],
          .description = tool["description"].String(),
          .parameters = parameters,
          .strict = tool["strict"].Bool()};
}

ToolChoice::Mode ReadToolChoiceMode(std::string_view word, const Field& choice) {
  if (word == "none") return ToolChoice::Mode::kNone;
  if (word == "auto") return ToolChoice::Mode::kAuto;
  if (word == "required") return ToolChoice::Mode::kRequired;
  choice.Refuse("must be none, auto, required or a function, not {}.", Quote(word));
}

std::optional<std::string_view> ReadReasoningEffort(const Field& field) {
  constexpr std::array<std::string_view, 7> kEfforts{"none", "minimal", "low", "medium",
                                                     "high", "xhigh",   "max"};
  const std::optional<std::string_view> effort = field.String();
  if (effort && std::ranges::find(kEfforts, *effort) == kEfforts.end()) {
    field.Refuse("must be one of {}.", fmt::join(kEfforts, ", "));
  }
  return effort;
}

void ReadTemplateFields(const Field& body, Conversation& conversation) {
  for (const Field& document : body["documents"].Items(limit::kListItems)) {
    conversation.documents.push_back(document.Required());
  }
  conversation.template_kwargs = body["chat_template_kwargs"].Members(limit::kTemplateKwargs);
  conversation.chat_template = body["chat_template"].String();
}

void ReadChatExtensions(const Field& body, ChatRequest& request) {
  request.include_reasoning = body["include_reasoning"].Bool().value_or(true);
  request.add_special_tokens = body["add_special_tokens"].Bool().value_or(false);
  if (request.thinking_token_budget) return;
  const std::optional<int> budget = body["thinking_token_budget"].IntAtLeast(-1);
  if (budget != -1) request.thinking_token_budget = budget;
}

}  // namespace lockstep
