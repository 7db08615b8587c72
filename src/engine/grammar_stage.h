#pragma once

#include <span>

#include "base/clock.h"
#include "engine/background.h"
#include "engine/sequence.h"
#include "engine/step_plan.h"

// Where a step waits for grammars. No wait exceeds `deadline`: a request whose mask is late misses
// the step, and a draft whose masks are late is cut, so a slow grammar does not hold up the batch.
namespace lockstep {

// Sets `awaiting_mask` of each of `constrained`, which all have a grammar.
void AwaitMasks(std::span<Sequence* const> constrained, Background& background, Seconds deadline);

// Waits briefly for a late mask. It is for when nothing else can run.
void AwaitAnyLateMask(std::span<Sequence* const> constrained, Background& background);

// Whether a grammar has to see a neural draft of this plan before the model can verify it.
bool GrammarAwaitsNeuralDraft(const StepPlan& plan);

// Begins to work out the masks for the draft rows of each span with a grammar. Returns whether
// there are any.
bool ExploreDrafts(const StepPlan& plan);

// Waits for those masks, and sets the `masks` of each span with a grammar. Cuts its draft before
// the first token that is forbidden, or whose mask is late.
void CutToGrammars(StepPlan& plan, Background& background, Seconds deadline);

// Whether the device had better run the plan's drafts uncut while their masks are worked out. That
// wastes the rows of forbidden tokens, so it pays only where a row costs about as little as a mask.
bool MasksMayFollow(const StepPlan& plan, const StepCost& cost);

}  // namespace lockstep
