#include "protocol/chat_prompt.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "base/json.h"
#include "base/log.h"
#include "checkpoint/digest.h"
#include "protocol/harmony_messages.h"
#include "protocol/request_limits.h"

namespace lockstep {
namespace {

// Appended to a message that is to be continued, to find its end in the rendered text. Whether the
// space survives tells whether the template trims messages.
constexpr std::string_view kEndMark = "LOCKSTEP_CONTINUES_HERE ";

std::string_view RequiredText(const Field& field) { return *field.Required().String(); }

std::vector<std::string> ContentTexts(const Field& content) {
  if (content.is_string()) return {std::string(*content.String())};
  if (content && !content.is_list()) content.Refuse("must be a string or a list of parts.");
  std::vector<std::string> texts;
  for (const Field& part : content.Items(limit::kListItems)) texts.emplace_back(PartText(part));
  return texts;
}

std::string Join(const std::vector<std::string>& texts, std::string_view separator = "\n") {
  return fmt::format("{}", fmt::join(texts, separator));
}

Json ReadToolCall(const Field& call) {
  RequiredText(call["function"]["name"]);
  Json copy = call.json();
  copy["function"]["arguments"] = ReadArguments(call["function"]["arguments"]);
  return copy;
}

Json MakeMessage(std::string_view role, std::vector<std::string> texts, bool as_parts) {
  Json out = Json::object();
  out["role"] = role;
  if (as_parts && role != "tool") {
    Json& parts = out["content"] = Json::array();
    for (std::string& text : texts) parts.push_back({{"type", "text"}, {"text", std::move(text)}});
  } else {
    out["content"] = Join(texts);
  }
  return out;
}

// A message as templates expect it, with `suffix` after its text.
Json ReadMessage(const Field& message, std::string_view role, bool as_parts,
                 std::string_view suffix) {
  std::vector<std::string> texts = ContentTexts(message["content"]);
  if (!suffix.empty()) (texts.empty() ? texts.emplace_back() : texts.back()) += suffix;

  Json out = MakeMessage(role, std::move(texts), as_parts);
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

ChatPrompter::ChatPrompter(const TokenizerConfig& config, ChatOptions options)
    : config_(config), options_(std::move(options)), template_(options_.chat_template) {
  if (template_) {
    config_.chat_templates = {{"default", options_.chat_template_source}};
  } else {
    CompileOwnTemplates();
  }
  call_format_ = FindCallFormat();
  const auto prints_late = [&](const char* role) {
    constexpr const char* kBody = R"({{"messages": [
      {{"role": "system", "content": "a"}}, {{"role": "user", "content": "b"}},
      {{"role": "assistant", "content": "c"}}, {{"role": "{}", "content": "probe"}},
      {{"role": "user", "content": "d"}}]}})";
    return Probe(fmt::format(kBody, role)).find("probe") != std::string::npos;
  };
  prints_developer_ = prints_late("developer");
  prints_late_system_ = prints_late("system");
}

void ChatPrompter::CompileOwnTemplates() {
  const auto compile = [&](const char* name) -> std::shared_ptr<const ChatTemplate> {
    const auto found = config_.chat_templates.find(name);
    if (found == config_.chat_templates.end()) return nullptr;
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

std::uint64_t ChatPrompter::digest() const {
  const Json settings = {config_.chat_templates,
                         config_.special_tokens,
                         options_.default_kwargs ? *options_.default_kwargs : Json::object(),
                         options_.exclude_tools_when_tool_choice_none,
                         options_.trust_request_template,
                         options_.content_as_parts ? Json(*options_.content_as_parts) : Json(),
                         options_.response_role};
  return Digest().Add(DumpJson(settings)).value();
}

// Empty if the template refuses the request.
std::string ChatPrompter::Probe(std::string_view body) const {
  try {
    return Render(Field(*ParseBody(body))).text;
  } catch (const Error&) {
    return "";
  }
}

// Renders a call to a function that is not among the tools, so that only the call can name it.
CallFormat ChatPrompter::FindCallFormat() const {
  std::string text = Probe(R"({
    "tools": [{"type": "function", "function": {"name": "f", "description": "F.", "parameters":
      {"type": "object", "properties": {"a": {"type": "string", "description": "A."}}}}}],
    "messages": [
      {"role": "user", "content": "Hi"},
      {"role": "assistant", "tool_calls": [{"id": "call00001", "type": "function",
        "function": {"name": "probe", "arguments": {"a": "b"}}}]},
      {"role": "tool", "tool_call_id": "call00001", "content": "c"}]})");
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
  for (const auto& [role, spelling] : config_.special_tokens) variables[role] = spelling;
  variables["tools"] = ReadTools(body["tools"]);
  const Field choice = body["tool_choice"];
  if (options_.exclude_tools_when_tool_choice_none && choice.is_string() &&
      choice.String() == "none") {
    variables["tools"] = nullptr;
  }
  Json& documents = variables["documents"];
  for (const Field& document : body["documents"].Items(limit::kListItems)) {
    documents.push_back(document.Required().json());
  }
  if (options_.default_kwargs) variables.update(*options_.default_kwargs);
  ReadReasoningEffort(body["reasoning_effort"], variables);
  for (const auto& [name, value] : body["chat_template_kwargs"].Members(limit::kTemplateKwargs)) {
    variables[std::string(name)] = value.json();
  }
  return variables;
}

std::shared_ptr<const ChatTemplate> ChatPrompter::ChooseTemplate(const Field& body,
                                                                 bool has_tools) const {
  const Field given = body["chat_template"];
  if (!given) {
    const auto& chosen = has_tools && tool_template_ ? tool_template_ : template_;
    if (!chosen) throw RequestError(body["messages"].name(), "{}", why_no_template_);
    return chosen;
  }
  if (!options_.trust_request_template) {
    given.Refuse("needs a server started with --trust-request-chat-template.");
  }
  const std::string_view source = *given.String();
  if (Count(source) > limit::kTemplateBytes) {
    given.Refuse("has {} bytes; the limit is {}.", source.size(), limit::kTemplateBytes);
  }
  try {
    return std::make_shared<const ChatTemplate>(source);
  } catch (const Error& error) {
    given.Refuse("cannot be used: {}.", error.what());
  }
}

// With `adapt`, instructions that the server's template would not print join its system message.
Json ChatPrompter::Turns(const std::vector<Field>& messages, bool as_parts, bool continues,
                         bool adapt) const {
  const auto role_of = [&](const Field& message) -> std::string_view {
    const std::string_view role = message["role"].ShortText();
    return adapt && !prints_developer_ && role == "developer" ? "system" : role;
  };
  const bool gathers = adapt && !prints_late_system_ &&
                       std::any_of(messages.begin() + 1, messages.end(), [&](const Field& message) {
                         return role_of(message) == "system";
                       });
  Json turns = Json::array();
  std::vector<std::string> gathered;
  for (const Field& message : messages) {
    const std::string_view role = role_of(message);
    const bool marked = continues && &message == &messages.back();
    if (gathers && role == "system" && !marked) {
      gathered.push_back(Join(ContentTexts(message["content"])));
    } else {
      turns.push_back(ReadMessage(message, role, as_parts, marked ? kEndMark : ""));
    }
  }
  if (!gathered.empty()) {
    turns.insert(turns.begin(), MakeMessage("system", {Join(gathered, "\n\n")}, as_parts));
  }
  return turns;
}

ChatPrompt ChatPrompter::Render(const Field& body) const {
  const std::vector<Field> messages = body["messages"].Required().Items(limit::kListItems);
  if (messages.empty()) body["messages"].Refuse("must hold at least one message.");
  const bool continues = body["continue_final_message"].Bool().value_or(false);
  const bool opens_turn = body["add_generation_prompt"].Bool().value_or(!continues);
  if (continues && opens_turn) {
    body["continue_final_message"].Refuse("and `add_generation_prompt` cannot both be true.");
  }

  Json variables = Variables(body);
  const auto chosen = ChooseTemplate(body, /*has_tools=*/!variables["tools"].is_null());
  const bool as_parts = options_.content_as_parts.value_or(chosen->ExpectsContentParts());
  variables["add_generation_prompt"] = opens_turn;
  variables["messages"] = Turns(messages, as_parts, continues, /*adapt=*/!body["chat_template"]);
  if (call_format_ == CallFormat::kHarmony) AdaptToHarmony(variables);

  const auto thinking = variables.find("enable_thinking");
  ChatPrompt prompt{.continues = continues,
                    .thinking = thinking == variables.end() || *thinking != false};
  try {
    prompt.text = chosen->Render(variables);
  } catch (const Error& error) {
    throw RequestError(body["messages"].name(), "The chat template refused the messages: {}",
                       error.what());
  }
  if (continues) CutAtEndMark(prompt.text);
  const std::string_view last_role = RequiredText(messages.back()["role"]);
  prompt.reply_role = opens_turn ? options_.response_role : last_role;
  if (last_role == prompt.reply_role) {
    prompt.opening = Join(ContentTexts(messages.back()["content"]));
  }
  return prompt;
}

}  // namespace lockstep
