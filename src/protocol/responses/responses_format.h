#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "protocol/chat/chat_request.h"
#include "protocol/responses/response_store.h"

namespace lockstep {

// The one parameter of the function that stands for a custom tool.
inline constexpr const char* kCustomInput = "input";

// A tool as its client knows it.
struct ClientTool {
  std::string name;
  std::string space;  // Its namespace, if it has one.
  bool custom = false;
};

// What a reply needs of its request.
struct ResponseSettings {
  std::string id;
  std::vector<std::pair<const char*, std::string>> echoed;  // Members, with their JSON text.
  std::map<std::string, ClientTool> tools;                  // By the name that the model knows.
  std::shared_ptr<ResponseStore> store;                     // Null unless the reply is to be kept.
  std::vector<Message> messages;                            // Those that are kept with it.
};

// Spells the reply to `body` as OpenAI's Responses API does. Throws RequestError.
std::unique_ptr<ReplyFormat> MakeResponsesFormat(const Field& body, ResponseSettings settings,
                                                 const PreparedChat& chat,
                                                 const ApiContext& context);

}  // namespace lockstep
