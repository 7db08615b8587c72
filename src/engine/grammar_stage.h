#pragma once

#include <span>

#include "base/clock.h"
#include "engine/background.h"
#include "engine/sequence.h"
#include "engine/step_plan.h"

// Where a step waits for grammars. No wait exceeds `deadline`: a request whose mask is late misses
// the step, and a draft whose masks are late is cut, so a slow grammar does not hold up the batch.
namespace lockstep {

// Whether the device had better run while masks are worked out. That wastes the rows of forbidden
// drafts, so it pays only where a row costs about as little as a mask.
bool RowsAreCheap(const StepCost& cost);

// Whether AwaitMasks would wait for any of `constrained`, which all have a grammar.
bool AwaitsAnyMask(std::span<Sequence* const> constrained, bool may_overlap);

// Waits for the masks that a step is to be planned with, and sets `awaiting_mask` and
// `mask_follows` of each of `constrained`.
void AwaitMasks(std::span<Sequence* const> constrained, bool may_overlap, Background& background,
                Seconds deadline);

// Waits briefly for a late mask. It is for when nothing else can run.
void AwaitAnyLateMask(std::span<Sequence* const> constrained, Background& background);

// Whether a grammar has to see a neural draft of this plan before the model can verify it.
bool GrammarAwaitsNeuralDraft(const StepPlan& plan);

// Begins to work out the masks for the draft rows of each span whose first mask is known. Returns
// whether any mask of the plan is yet to come.
bool ExploreDrafts(const StepPlan& plan);

// Waits for those masks, and sets the `masks` of each span with a grammar. Cuts its draft before
// the first token that is forbidden, or whose mask is late. If even a span's first mask is late, it
// sets `awaiting_mask`, and none of that span's samples may be used.
void CutToGrammars(StepPlan& plan, Background& background, Seconds deadline);

// Whether the plan's masks can be sent while it runs. A worker reads them only when its layers have
// run, and sending them must not time out.
bool MasksCanFollow(const StepPlan& plan, const StepCost& cost);

}  // namespace lockstep
