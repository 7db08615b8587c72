#pragma once

#include <span>

#include "engine/background.h"
#include "engine/sequence.h"
#include "engine/step_plan.h"

// Where a step waits for grammars. Each wait is short: a request whose mask is late sits the step
// out, and a draft whose masks are late is cut, so that a slow grammar does not hold up the batch.
namespace lockstep {

// Sets `awaiting_mask` of each of `constrained`, which all have a grammar.
void AwaitMasks(std::span<Sequence* const> constrained, Background& background);

// For when nothing else can run.
void AwaitAnyLateMask(std::span<Sequence* const> constrained, Background& background);

// Cuts the draft of each span with a grammar before its first forbidden token, and sets its masks.
void CutToGrammars(std::span<PlannedSpan* const> spans, Background& background);

}  // namespace lockstep
