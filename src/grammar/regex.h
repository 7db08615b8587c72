#pragma once

#include <string_view>

#include "grammar/automaton.h"
#include "grammar/certainty.h"
#include "grammar/limits.h"

namespace lockstep::grammar {

// The strings that a regular expression in ECMAScript's syntax matches as a whole. Throws an Error
// that quotes it if it is malformed, too large, or uses look-behind, back-references, flags or \p.
Automaton RegexAutomaton(std::string_view pattern, Effort& effort);

// The strings in which ECMAScript, Python and Rust surely or possibly find a schema's pattern. If
// its counts make that too large, the result has fewer sure strings or more possible ones. Throws
// as RegexAutomaton does.
Automaton PatternAutomaton(std::string_view pattern, Certainty certainty, Effort& effort);

}  // namespace lockstep::grammar
