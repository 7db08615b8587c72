#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "protocol/chat/turn.h"

// Some models know the ids of calls in one form only, whereas each API and client has its own.
namespace lockstep {

class CallMarkup;

// `id` if it has nine characters, as Mistral's ids do, or else a hash of that length. A call and
// its result thus keep one id.
std::string ShortCallId(std::string_view id);

// If the model reads a function's name from its call's id, replaces each id of another form, in the
// call and in its results.
void NameCallIds(const CallMarkup& markup, std::vector<Turn>& turns);

}  // namespace lockstep
