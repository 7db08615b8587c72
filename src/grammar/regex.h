#pragma once

#include <string_view>

#include "grammar/automaton.h"
#include "grammar/limits.h"

namespace lockstep::grammar {

enum class Match { kWhole, kAnywhere };

// The strings that a regular expression in ECMAScript's syntax matches. Throws an Error that quotes
// it if it is malformed, too large, or uses look-around, back-references, flags, \b or \p.
Automaton RegexAutomaton(std::string_view pattern, Match match, Effort& effort);

}  // namespace lockstep::grammar
