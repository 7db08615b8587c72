#pragma once

#include <deque>
#include <string>
#include <string_view>

#include "base/json.h"
#include "protocol/field.h"

// What the APIs that are translated into a chat request share.
namespace lockstep {

// Another API's request, seen as a chat request. A field that is not replaced shows through, so
// every API has vLLM's sampling options. Errors name the fields that the client wrote.
class ChatTranslation {
 public:
  // Borrows `body`. Hides the chat fields that ask for what only a chat reply has room for.
  explicit ChatTranslation(Field body);
  ChatTranslation(const ChatTranslation&) = delete;
  ChatTranslation& operator=(const ChatTranslation&) = delete;

  // The chat field `name` is the client's `value`. Keeps `name` as a view.
  void Alias(std::string_view name, Field value);
  // It is `value`, which was made from `source`. Null hides it.
  void Set(std::string_view name, Json value, const Field& source);

  // Sets `tools` and `tool_choice`. These APIs allow an empty list of tools, and chat does not.
  void SetTools(Json tools, Json choice);

  Field fields() const { return body_.With(replaced_); }

 private:
  Field body_;
  Field::Named replaced_;
  std::deque<Json> values_;
};

// Builds a chat request's `messages`. Whatever the assistant says, thinks and calls between two
// other messages is one message, which is how templates expect it.
class Conversation {
 public:
  explicit Conversation(Json messages = Json::array()) : messages_(std::move(messages)) {}

  // `texts` is a string or a list of strings.
  void AddMessage(std::string_view role, Json texts);
  void AddReasoning(std::string_view text);
  void AddCall(std::string_view id, std::string_view name, Json arguments);
  void AddResult(std::string_view call_id, Json texts);

  // Whether the last message is the assistant's, with text and without calls.
  bool CanContinue() const;

  Json Take() { return std::move(messages_); }

 private:
  Json& AssistantTurn();

  Json messages_;
};

// An item of a chat request's `tools`, from a tool's `description`, `strict` and `parameters`.
Json ChatTool(std::string_view name, const Field& tool, const Field& parameters);

// A chat request's `tool_choice` for one function.
Json NamedChoice(std::string_view name);

// A chat request's `response_format`, from {"type", "schema"}.
Json ChatResponseFormat(const Field& format);

}  // namespace lockstep
