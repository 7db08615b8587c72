#pragma once

#include <string>
#include <vector>

#include "protocol/chat/conversation.h"
#include "protocol/chat/turn.h"
#include "protocol/dialects/markup.h"

// What the writers of prompts need of a conversation.
namespace lockstep {

// The conversation's turns. Throws RequestError for a role other than system, developer, user,
// assistant and tool, and if a message other than the assistant's is to be continued.
std::vector<Turn> TurnsToWrite(const Conversation& conversation);

// The calls of a turn, which they borrow from.
std::vector<PastCall> CallsOf(const Turn& turn);

// The id of a turn's call at `index`, or nothing if it has none.
std::string CallIdOf(const Turn& turn, std::size_t index);

// Puts each run of results in the order of the calls before it, if all of them answer such a call.
void SortResults(std::vector<Turn>& turns);

}  // namespace lockstep
