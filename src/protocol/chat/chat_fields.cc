#include "protocol/chat/chat_fields.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "protocol/chat/tool_set.h"
#include "protocol/chat/turn.h"
#include "protocol/requests/request_limits.h"
#include "text/utf8.h"

namespace lockstep {
namespace {

// The word by which a type of media is known in any API, and how a note names it.
constexpr std::array<std::pair<std::string_view, std::string_view>, 8> kMediaKinds{
    {{"image", "An image"},
     {"screenshot", "An image"},
     {"audio", "A recording"},
     {"video", "A video"},
     {"file", "A file"},
     {"document", "A document"},
     {"container_upload", "A file"},
     {"browser_state", "A browser's state"}}};

// Clients leave `encrypted_content` as plain text for any server but OpenAI's.
ContentPart ReadPart(const Field& part, Media media, ToolSet* tools) {
  if (part.is_string()) return TextPart{part.RequiredString()};
  const std::string_view type =
      part["type"].String().value_or(part["image_url"] ? "image_url" : "text");
  if (type == "text" || type == "input_text" || type == "output_text") {
    return TextPart{part["text"].RequiredString()};
  }
  if (type == "refusal" || type == "thinking" || type == "encrypted_content") {
    return TextPart{part[type].RequiredString()};
  }
  if (type == "tool_reference" && tools != nullptr) {
    return TextPart{tools->Load(part["name"].ShortText()), /*untrusted=*/true};
  }
  return ReadMedia(part, type, media);
}

// vLLM hands `chat_template_kwargs` to its tokenizer, and refuses these options of that.
void RefuseTokenizerOptions(const Field& kwargs) {
  for (const char* name :
       {"tokenize", "padding", "max_length", "tokenizer_kwargs", "return_dict", "return_tensors"}) {
    if (!kwargs || !kwargs[name].is_written()) continue;
    kwargs[name].Refuse(
        "is an option of a tokenizer, and not a template's variable. Leave it out.");
  }
}

}  // namespace

Media MediaIn(std::string_view role, bool newest_of_user) {
  return newest_of_user || role == "system" || role == "developer" ? Media::kRefuse : Media::kNote;
}

ContentPart ReadMedia(const Field& part, std::string_view type, Media media) {
  const auto kind = std::ranges::find_if(
      kMediaKinds, [&](const auto& entry) { return type.find(entry.first) != type.npos; });
  if (media == Media::kRefuse || kind == kMediaKinds.end()) {
    part.Refuse("has the type {}, but only text is supported. Send its content as text.",
                Quote(type));
  }
  return TextPart{
      fmt::format("[{} is left out here, because this model cannot see it. It reads only text.]",
                  kind->second)};
}

std::vector<ContentPart> ReadContent(const Field& content, Media media, ToolSet* tools) {
  if (content.is_string()) return TextContent(content.RequiredString());
  if (content && !content.is_list()) content.Refuse("must be a string or a list of parts.");
  std::vector<ContentPart> parts;
  for (const Field& part : content.Items(limit::kListItems)) {
    parts.push_back(ReadPart(part, media, tools));
  }
  return parts;
}

std::string_view WithoutBillingHeader(std::string_view text) {
  if (!text.starts_with("x-anthropic-billing-header")) return text;
  const std::size_t end = text.find('\n');
  return end == std::string_view::npos ? "" : text.substr(end + 1);
}

std::string PastCallName(std::string_view name) {
  std::size_t size = std::min<std::size_t>(name.size(), limit::kShortTextBytes);
  while (size < name.size() && IsContinuationByte(name[size])) --size;
  return std::string(name.substr(0, size));
}

std::string ReadArgumentsText(const Field& arguments) {
  if (!arguments) return "{}";
  return arguments.is_string() ? arguments.RequiredString() : SpacedJson(arguments.json());
}

ToolDefinition::Loading ReadLoading(const Field& tool) {
  return tool["defer_loading"].Bool().value_or(false) ? ToolDefinition::Loading::kDeferred
                                                      : ToolDefinition::Loading::kListed;
}

ToolDefinition ReadFlatTool(std::string name, const Field& tool, const Field& parameters) {
  if (parameters && !parameters.is_object()) parameters.Refuse("must be an object.");
  return {.name = std::move(name),
          .name_field = tool["name"],
          .description = tool["description"].String(),
          .parameters = parameters,
          .strict = tool["strict"].Bool(),
          .loading = ReadLoading(tool)};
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
  const Field kwargs = body["chat_template_kwargs"];
  conversation.template_kwargs = kwargs.Members(limit::kTemplateKwargs);
  RefuseTokenizerOptions(kwargs);
  // Null counts as absent elsewhere, but here it turns thinking off, as in vLLM.
  if (const Field thinking = kwargs["enable_thinking"];
      kwargs && !thinking && thinking.is_written()) {
    conversation.template_kwargs.push_back(thinking);
  }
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
