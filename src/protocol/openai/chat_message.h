#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/parsers/message_parser.h"
#include "protocol/replies/json_writer.h"

// Writes the content, reasoning and calls of a chat message, as members of an open object.
namespace lockstep {

// How the calls of a reply are shown.
struct CallStyle {
  const std::set<std::string>& custom_tools;
  const CallMarkup* markup = nullptr;  // If set, it may have ids of its own.
  int past_calls = 0;                  // The number of calls in the conversation.
};

// A whole message, whose content begins with `echo`. Content is null if the message has only other
// parts.
void WriteMessage(std::string_view echo, std::span<const MessagePiece> pieces,
                  const CallStyle& style, JsonWriter& json);

// What a stream adds. A call's id, type and name go out once, since clients join repeated strings.
// A call of a custom tool must be whole.
void WriteMessageDelta(std::span<const MessagePiece> pieces, const CallStyle& style,
                       JsonWriter& json);

// Holds back a streamed call of a custom tool until it has ended, since its text can be taken only
// from whole arguments.
class CustomCallBuffer {
 public:
  // Returns the pieces that can be sent. With `last`, none is held back.
  std::vector<MessagePiece> Pass(std::span<const MessagePiece> pieces,
                                 const std::set<std::string>& custom_tools, bool last);

 private:
  std::vector<MessagePiece> held_;  // The call's name and its arguments, or nothing.
};

}  // namespace lockstep
