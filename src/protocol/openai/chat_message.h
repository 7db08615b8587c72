#pragma once

#include <span>
#include <string_view>

#include "protocol/parsers/message_parser.h"
#include "protocol/replies/json_writer.h"

// Writes the content, reasoning and calls of a chat message, as members of an open object.
namespace lockstep {

// A whole message, whose content begins with `echo`. Content is null if the message has only other
// parts.
void WriteMessage(std::string_view echo, std::span<const MessagePiece> pieces, JsonWriter& json);

// What a stream adds. A call's id, type and name go out once, since clients join repeated strings.
void WriteMessageDelta(std::span<const MessagePiece> pieces, JsonWriter& json);

}  // namespace lockstep
