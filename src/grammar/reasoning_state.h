#pragma once

#include <memory>

#include "base/ids.h"
#include "grammar/constraint.h"
#include "grammar/grammar_state.h"

namespace lockstep {

class SpeltMarkers;

// A state that leaves reasoning free and holds what follows to `answer`, which may be null: then
// only the gate's budget has any effect.
//
// An implicit end is the first token that `answer` sees. Where `answer` cannot begin with it, it is
// masked during the reasoning, since a parser would take what follows it for the answer. The mask
// is null otherwise, so a stop token can end an output that has only reasoned.
//
// With `spelt`, the markers count however the tokens cut their text, and no token may run on from
// one into the answer.
std::unique_ptr<GrammarState> AfterReasoning(ReasoningGate gate,
                                             std::unique_ptr<GrammarState> answer, int head_size,
                                             std::shared_ptr<const SpeltMarkers> spelt = nullptr);

}  // namespace lockstep
