#pragma once

#include <memory>
#include <string_view>

#include "protocol/chat/chat_request.h"

namespace lockstep {

// Spells the reply to `body` as Anthropic's API does. Throws RequestError.
std::unique_ptr<ReplyFormat> MakeMessagesFormat(const Field& body, std::string_view request_id,
                                                const PreparedChat& chat,
                                                const ApiContext& context);

}  // namespace lockstep
