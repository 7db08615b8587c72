#pragma once

#include "grammar/automaton.h"
#include "grammar/conjunction.h"

namespace lockstep::grammar {

// Whether a case says more of a string than how long it is.
bool HasPattern(const Conjunction& schemas);

// Strings that the length, pattern and format keywords of a case admit. If the greatest length is
// too large to count to, they are held to a smaller one. A format that contradicts the patterns is
// left out, since it is only an annotation.
Automaton StringAutomaton(const Conjunction& schemas, const Breadth& breadth, Effort& effort);

}  // namespace lockstep::grammar
