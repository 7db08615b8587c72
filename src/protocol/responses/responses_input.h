#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "protocol/chat/conversation.h"
#include "protocol/chat/message_builder.h"
#include "protocol/requests/field.h"
#include "protocol/responses/response_store.h"
#include "protocol/responses/responses_tools.h"

namespace lockstep {

// Reads the history of a Responses request: a stored conversation or `previous_input_messages`, and
// then `input`. The conversation borrows from it and from the body. Throws RequestError.
class ResponsesInput {
 public:
  // Sets the conversation's messages, tools and reasoning effort, and the tools in `settings`.
  ResponsesInput(const Field& body, ResponseStore& store, ResponseSettings& settings,
                 Conversation& conversation);

  // The format of the output, which an item may have changed.
  const Field& format() const { return format_; }

  // As StoredResponse::configuration.
  std::string configuration() const {
    return configuration_.empty() ? "" : "[" + configuration_ + "]";
  }

 private:
  void Recall(const Field& id, ResponseStore& store);
  bool AddItems(const Field& list);
  void AddItem(const Field& item, bool newest_of_user);
  void AddCall(const Field& item, std::string_view name, std::string arguments);
  void AddResult(const Field& item, std::vector<ContentPart> content);
  bool AddBuiltIn(const Field& item, std::string_view type);
  std::vector<ContentPart> Configure(const Field& item, bool late);

  ResponsesTools tools_;
  MessageBuilder messages_;
  Field effort_;
  Field format_;
  std::string last_call_id_;
  std::string configuration_;
  int updates_ = 0;
  Json recalled_configuration_;
};

}  // namespace lockstep
