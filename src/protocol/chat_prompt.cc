#include "protocol/chat_prompt.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "base/json.h"
#include "base/log.h"
#include "protocol/harmony_messages.h"
#include "protocol/request_limits.h"

namespace lockstep {
namespace {

// Appended to a message that is to be continued, to find its end in the rendered text. Whether the
// space survives tells whether the template trims messages.
constexpr std::string_view kEndMark = "LOCKSTEP_CONTINUES_HERE ";

std::string_view RequiredText(const Field& field) { return *field.Required().String(); }

std::string_view PartText(const Field& part) {
  if (part.is_string()) return *part.String();
  const std::string_view type =
      part["type"].String().value_or(part["image_url"] ? "image_url" : "text");
  if (type == "text" || type == "input_text" || type == "output_text") {
    return RequiredText(part["text"]);
  }
  if (type == "refusal" || type == "thinking") return RequiredText(part[type]);
  part.Refuse("has the type {}, but only text is supported.", Quote(type));
}

std::vector<std::string> ContentTexts(const Field& content) {
  if (content.is_string()) return {std::string(*content.String())};
  if (content && !content.is_list()) content.Refuse("must be a string or a list of parts.");
  std::vector<std::string> texts;
  for (const Field& part : content.Items(limit::kListItems)) texts.emplace_back(PartText(part));
  return texts;
}

std::string Join(const std::vector<std::string>& texts) {
  return fmt::format("{}", fmt::join(texts, "\n"));
}

// The API carries arguments as text, and templates expect the object.
Json ReadArguments(const Field& arguments) {
  if (!arguments) return Json::object();
  if (!arguments.is_string()) return arguments.json();
  if (arguments.String()->empty()) return Json::object();
  try {
    return ParseJson(*arguments.String());
  } catch (const Error& error) {
    arguments.Refuse("must hold JSON text: {}.", error.what());
  }
}

Json ReadToolCall(const Field& call) {
  RequiredText(call["function"]["name"]);
  Json copy = call.json();
  copy["function"]["arguments"] = ReadArguments(call["function"]["arguments"]);
  return copy;
}

// A message as templates expect it, with `suffix` after its text.
Json ReadMessage(const Field& message, bool as_parts, std::string_view suffix) {
  const std::string_view role = message["role"].ShortText();
  std::vector<std::string> texts = ContentTexts(message["content"]);
  if (!suffix.empty()) (texts.empty() ? texts.emplace_back() : texts.back()) += suffix;

  Json out = Json::object();
  out["role"] = role;
  if (as_parts && role != "tool") {
    Json& parts = out["content"] = Json::array();
    for (std::string& text : texts) parts.push_back({{"type", "text"}, {"text", std::move(text)}});
  } else {
    out["content"] = Join(texts);
  }
  for (const char* key : {"name", "tool_call_id"}) {
    if (const auto text = message[key].String()) out[key] = *text;
  }
  // Clients use either name. ChatTemplate adds those that templates use.
  const Field reasoning = message[message["reasoning"] ? "reasoning" : "reasoning_content"];
  if (const auto text = reasoning.String()) out["reasoning"] = *text;
  for (const Field& call : message["tool_calls"].Items(limit::kListItems)) {
    out["tool_calls"].push_back(ReadToolCall(call));
  }
  return out;
}

// Null if there are none, which is what transformers passes.
Json ReadTools(const Field& tools) {
  Json out;
  for (const Field& tool : tools.Items(limit::kListItems)) {
    RequiredText(tool["function"]["name"]);
    out.push_back(tool.json());
  }
  return out;
}

void ReadReasoningEffort(const Field& field, Json& variables) {
  constexpr std::array<std::string_view, 7> kEfforts{"none", "minimal", "low", "medium",
                                                     "high", "xhigh",   "max"};
  const auto effort = field.String();
  if (!effort) return;
  if (std::ranges::find(kEfforts, *effort) == kEfforts.end()) {
    field.Refuse("must be one of {}.", fmt::join(kEfforts, ", "));
  }
  variables["reasoning_effort"] = *effort;
  variables["enable_thinking"] = *effort != "none";
}

void CutAtEndMark(std::string& text) {
  const std::size_t mark = text.rfind(kEndMark.substr(0, kEndMark.size() - 1));
  if (mark == std::string::npos) {
    throw RequestError("continue_final_message",
                       "The chat template leaves out the last message, so it cannot be continued.");
  }
  const bool trims = text.compare(mark, kEndMark.size(), kEndMark) != 0;
  text.resize(mark);
  if (trims) text.resize(text.find_last_not_of(" \t\n\v\f\r") + 1);
}

}  // namespace

ChatPrompter::ChatPrompter(const TokenizerConfig& config, ChatOptions options)
    : special_tokens_(config.special_tokens),
      default_kwargs_(std::move(options.default_kwargs)),
      template_(std::move(options.chat_template)),
      exclude_unusable_tools_(options.exclude_tools_when_tool_choice_none) {
  if (!template_) CompileOwnTemplates(config);
  call_format_ = FindCallFormat();
}

void ChatPrompter::CompileOwnTemplates(const TokenizerConfig& config) {
  const auto compile = [&](const char* name) -> std::shared_ptr<const ChatTemplate> {
    const auto found = config.chat_templates.find(name);
    if (found == config.chat_templates.end()) return nullptr;
    return std::make_shared<const ChatTemplate>(found->second);
  };
  try {
    tool_template_ = compile("tool_use");
    template_ = compile("default");
    if (template_) return;
    why_no_template_ = "The model has no chat template.";
  } catch (const Error& error) {
    why_no_template_ = fmt::format("The model's chat template cannot be used: {}.", error.what());
  }
  why_no_template_ += " Use /v1/completions, or start the server with --chat-template.";
  LogWarning("{}", why_no_template_);
}

// Renders a call to a function that is not among the tools, so that only the call can name it.
CallFormat ChatPrompter::FindCallFormat() const {
  const auto body = ParseBody(R"({
    "tools": [{"type": "function", "function": {"name": "f", "description": "F.", "parameters":
      {"type": "object", "properties": {"a": {"type": "string", "description": "A."}}}}}],
    "messages": [
      {"role": "user", "content": "Hi"},
      {"role": "assistant", "tool_calls": [{"id": "call00001", "type": "function",
        "function": {"name": "probe", "arguments": {"a": "b"}}}]},
      {"role": "tool", "tool_call_id": "call00001", "content": "c"}]})");
  std::string text;
  try {
    text = Render(Field(*body)).text;
  } catch (const Error&) {
    return CallFormat::kNone;
  }
  std::erase_if(text, [](char c) { return c == ' ' || c == '\n'; });
  for (const auto& [sign, format] : {std::pair{"to=functions.probe", CallFormat::kHarmony},
                                     {"<function=probe><parameter=a>", CallFormat::kQwenXml},
                                     {R"(<tool_call>{"name":"probe")", CallFormat::kHermes},
                                     {R"({"name":"probe","parameters")", CallFormat::kLlama}}) {
    if (text.find(sign) != std::string::npos) return format;
  }
  return CallFormat::kNone;
}

// All but the messages. Later sources override earlier ones.
Json ChatPrompter::Variables(const Field& body) const {
  Json variables = Json::object();
  for (const auto& [role, spelling] : special_tokens_) variables[role] = spelling;
  variables["tools"] = ReadTools(body["tools"]);
  const Field choice = body["tool_choice"];
  if (exclude_unusable_tools_ && choice.is_string() && choice.String() == "none") {
    variables["tools"] = nullptr;
  }
  Json& documents = variables["documents"];
  for (const Field& document : body["documents"].Items(limit::kListItems)) {
    documents.push_back(document.Required().json());
  }
  if (default_kwargs_) variables.update(*default_kwargs_);
  ReadReasoningEffort(body["reasoning_effort"], variables);
  for (const auto& [name, value] : body["chat_template_kwargs"].Members(limit::kTemplateKwargs)) {
    variables[std::string(name)] = value.json();
  }
  return variables;
}

ChatPrompt ChatPrompter::Render(const Field& body) const {
  if (body["chat_template"]) {
    body["chat_template"].Refuse("is not accepted in a request. Use the flag --chat-template.");
  }
  const std::vector<Field> messages = body["messages"].Required().Items(limit::kListItems);
  if (messages.empty()) body["messages"].Refuse("must hold at least one message.");
  const bool continues = body["continue_final_message"].Bool().value_or(false);
  const bool opens_turn = body["add_generation_prompt"].Bool().value_or(!continues);
  if (continues && opens_turn) {
    body["continue_final_message"].Refuse("and `add_generation_prompt` cannot both be true.");
  }

  Json variables = Variables(body);
  const bool has_tools = !variables["tools"].is_null();
  const ChatTemplate* chosen = (has_tools && tool_template_ ? tool_template_ : template_).get();
  if (chosen == nullptr) throw RequestError("messages", "{}", why_no_template_);
  variables["add_generation_prompt"] = opens_turn;
  Json& turns = variables["messages"] = Json::array();
  const bool as_parts = chosen->ExpectsContentParts();
  for (const Field& message : messages) {
    const bool marked = continues && &message == &messages.back();
    turns.push_back(ReadMessage(message, as_parts, marked ? kEndMark : ""));
  }

  if (call_format_ == CallFormat::kHarmony) AdaptToHarmony(variables);

  const auto thinking = variables.find("enable_thinking");
  ChatPrompt prompt{.continues = continues,
                    .thinking = thinking == variables.end() || *thinking != false};
  try {
    prompt.text = chosen->Render(variables);
  } catch (const Error& error) {
    throw RequestError("messages", "The chat template refused the messages: {}", error.what());
  }
  if (continues) CutAtEndMark(prompt.text);
  const std::string_view last_role = RequiredText(messages.back()["role"]);
  prompt.reply_role = opens_turn ? "assistant" : last_role;
  if (last_role == prompt.reply_role) {
    prompt.opening = Join(ContentTexts(messages.back()["content"]));
  }
  return prompt;
}

}  // namespace lockstep
