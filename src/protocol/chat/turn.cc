#include "protocol/chat/turn.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/error.h"

namespace lockstep {
namespace {

Author AuthorOfRole(std::string_view role) {
  if (role == "system" || role == "developer") return Author::kOperator;
  return role == "assistant" ? Author::kModel : Author::kUser;
}

// Some templates make a token of a role, as in '<|' + role + '|>'.
bool IsPlainRole(std::string_view role) {
  return std::ranges::all_of(role, [](unsigned char c) { return std::isalnum(c) || c == '_'; });
}

// Templates need an object. Any other arguments, such as those that a limit cut off, become an
// empty one: they stay in the client's history, so to refuse them would end the conversation.
Json TemplateArguments(const ToolCall& call) {
  Json arguments;
  if (const auto* value = std::get_if<const Json*>(&call.arguments)) {
    arguments = **value;
  } else {
    try {
      arguments = ParseJson(std::get<std::string>(call.arguments));
    } catch (const Error&) {
      return Json::object();
    }
  }
  return arguments.is_object() ? std::move(arguments) : Json::object();
}

Json TemplateCall(const ToolCall& call) {
  Json out = call.verbatim != nullptr ? *call.verbatim
                                      : Json{{"id", call.id.value_or("")},
                                             {"type", "function"},
                                             {"function", {{"name", call.name}}}};
  out["function"]["arguments"] = TemplateArguments(call);
  return out;
}

void QuoteAll(const Json& value, Author author, std::vector<QuotedBytes>& quoted) {
  if (author == Author::kOperator) return;
  if (value.is_string()) quoted.push_back({value.get_ref<const std::string&>(), author});
  if (value.is_array()) {
    for (const Json& item : value) QuoteAll(item, author, quoted);
  }
  if (!value.is_object()) return;
  for (const auto& [key, item] : value.get_ref<const Json::object_t&>()) {
    quoted.push_back({key, author});
    QuoteAll(item, author, quoted);
  }
}

// Takes the texts of the turn's parts, but leaves their quotations.
Json TakeMessage(Turn& turn, bool as_parts) {
  Json message = {{"role", turn.role}};
  if (as_parts && turn.role != "tool") {
    Json& parts = message["content"] = Json::array();
    for (PromptText& part : turn.parts) {
      parts.push_back({{"type", "text"}, {"text", std::move(part.text)}});
    }
  } else {
    if (!as_parts)
      std::erase_if(turn.parts, [](const PromptText& part) { return part.text.empty(); });
    if (turn.parts.size() != 1) turn.parts = {JoinParts(turn.parts)};
    message["content"] = std::move(turn.parts.front().text);
  }
  for (auto& [key, value] : turn.fields.get_ref<Json::object_t&>()) message[key] = std::move(value);
  return message;
}

void QuoteMessage(const Turn& turn, const Json& message, std::vector<QuotedBytes>& quoted) {
  if (!IsPlainRole(turn.role)) QuoteAll(message["role"], Author::kUser, quoted);
  const Json& content = message["content"];
  for (std::size_t i = 0; i < turn.parts.size(); ++i) {
    const std::string_view text =
        (content.is_array() ? content[i]["text"] : content).get_ref<const std::string&>();
    for (const auto& [begin, end, author] : turn.parts[i].quotations) {
      quoted.push_back({text.substr(begin, end - begin), author});
    }
  }
  // An application may pass a user's name on in a message of any role.
  for (const auto& [key, value] : message.get_ref<const Json::object_t&>()) {
    if (key == "role" || key == "content") continue;
    QuoteAll(value, key == "name" ? Author::kUser : turn.author, quoted);
  }
}

}  // namespace

Turn Turn::From(Message message) {
  Turn turn{.role = message.role, .author = AuthorOfRole(message.role)};
  for (const ContentPart& part : message.content) {
    const bool untrusted = std::visit([](const TextPart& text) { return text.untrusted; }, part);
    turn.parts.push_back(PromptText::By(untrusted ? Author::kUser : turn.author, TextOf(part)));
  }
  if (message.name) turn.fields["name"] = std::move(*message.name);
  if (turn.role == "tool" && message.tool_call_id) {
    turn.fields["tool_call_id"] = std::move(*message.tool_call_id);
  }
  if (turn.role != "assistant") return turn;
  // ChatTemplate adds the other names that templates use for reasoning.
  if (message.reasoning) turn.fields["reasoning"] = std::move(*message.reasoning);
  for (const ToolCall& call : message.tool_calls) {
    turn.fields["tool_calls"].push_back(TemplateCall(call));
  }
  return turn;
}

PromptText JoinParts(const std::vector<PromptText>& parts) {
  PromptText joined;
  for (std::string_view separator; const PromptText& part : parts) {
    joined.Append(std::exchange(separator, "\n")).Append(part);
  }
  return joined;
}

std::string SpacedJson(const Json& value) {
  std::string text;
  bool quoted = false;
  bool escaped = false;
  for (const char c : DumpJson(value)) {
    text += c;
    if (!quoted && (c == ',' || c == ':')) text += ' ';
    if (c == '"' && !escaped) quoted = !quoted;
    escaped = c == '\\' && !escaped;
  }
  return text;
}

std::vector<QuotedBytes> SetMessages(std::vector<Turn> turns, bool as_parts, Json& variables) {
  Json& messages = variables["messages"] = Json::array();
  for (Turn& turn : turns) messages.push_back(TakeMessage(turn, as_parts));

  std::vector<QuotedBytes> quoted;
  for (std::size_t i = 0; i < turns.size(); ++i) QuoteMessage(turns[i], messages[i], quoted);
  for (const char* name : {"tools", "documents"}) {
    if (variables.contains(name)) QuoteAll(variables[name], Author::kUser, quoted);
  }
  return quoted;
}

}  // namespace lockstep
