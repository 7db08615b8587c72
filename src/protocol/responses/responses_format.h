#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "protocol/api_error.h"
#include "protocol/chat/chat_request.h"
#include "protocol/replies/json_writer.h"
#include "protocol/responses/response_store.h"

namespace lockstep {

// A tool as its client knows it.
struct ClientTool {
  enum class Kind { kFunction, kCustom, kSearch };

  std::string name;
  std::string space;  // Its namespace, if it has one.
  Kind kind = Kind::kFunction;
};

// What a reply needs of its request.
struct ResponseSettings {
  std::string id;
  std::vector<std::pair<const char*, std::string>> echoed;  // Members, with their JSON text.
  std::map<std::string, ClientTool> tools;                  // By the name that the model knows.
  bool shows_messages = false;                              // vLLM's `enable_response_messages`.

  // At most one of these two is set, and gets the finished reply.
  std::shared_ptr<BackgroundResponse> background;
  std::shared_ptr<ResponseStore> store;
  StoredResponse record;  // What `store` keeps beside the body.
};

// A stored response is held as text, so it may have only this many log-probabilities.
inline constexpr std::int64_t kMostStoredLogprobs = 160'000;

// Writes a response's `status` and `error`. `failure` is null unless it has failed.
void WriteResponseState(std::string_view status, const ApiError* failure, JsonWriter& json);

// Spells the reply to `body` as OpenAI's Responses API does. Throws RequestError.
std::unique_ptr<ReplyFormat> MakeResponsesFormat(const Field& body, ResponseSettings settings,
                                                 const PreparedChat& chat,
                                                 const ApiContext& context);

}  // namespace lockstep
