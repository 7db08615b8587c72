#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/chat/message.h"
#include "protocol/requests/field.h"

namespace lockstep {

// A function that the model is offered.
struct ToolDefinition {
  enum class Loading {
    kListed,    // It is in the template's list of tools.
    kDeferred,  // The model has not seen it, and cannot call it.
    kLoaded,    // A message holds its definition.
  };

  std::string name;
  Field name_field;  // Where the client wrote the name, for errors.
  std::optional<std::string_view> description;
  Field parameters;  // A JSON Schema, if it is present.
  std::optional<bool> strict;
  Loading loading = Loading::kListed;
  bool custom = false;                         // It stands for a tool that takes free text.
  std::shared_ptr<const Json> own_parameters;  // Holds `parameters`, if the server made them.
};

// Which calls a request allows or demands.
struct ToolChoice {
  enum class Mode { kNone, kAuto, kRequired, kNamed };

  std::optional<Mode> mode;  // By default kAuto if there are tools, and otherwise kNone.
  std::string name;          // Of the function, for kNamed.
  bool parallel = true;      // Whether one reply may hold several calls.
};

// How a prompt ends.
enum class PromptEnd { kClosed, kOpensReply, kInsideLastMessage };

// All of a request that decides its prompt. Its views, fields and JSON values are borrowed from the
// request's body.
struct Conversation {
  std::vector<Message> messages;
  const char* messages_field = "messages";  // The API's name for them, which errors give.
  PromptEnd end = PromptEnd::kOpensReply;

  std::vector<ToolDefinition> tools;
  ToolChoice tool_choice;
  bool tools_restricted = false;  // The history may show tools that must not be called now.
  std::vector<Field> documents;
  std::optional<Field> answer_format;  // The API's object for the format of the output.

  // These set the template's variables. The last overrides the others, but not the effort.
  std::optional<std::string_view> reasoning_effort;
  std::optional<bool> enable_thinking;
  std::vector<Field> template_kwargs;  // The members of an object.

  std::optional<std::string_view> chat_template;  // A source that replaces the server's template.

  // A field through which to refuse a message.
  Field MessageField(std::size_t index) const;

  // Throws RequestError unless there is a message, and all are within the limits of a request.
  void CheckLimits() const;
};

}  // namespace lockstep
