#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/ids.h"
#include "models/scratch.h"
#include "ops/ops.h"

namespace lockstep {

// The logit of a token that a drafter does not offer. It is finite, since the sampler takes an
// infinity for a fault of the model.
inline constexpr float kAbsentLogit = -1e30F;

// A block's logits are computed before any of its tokens is chosen, so neighbouring drafts need not
// fit together. This corrects each row once the token before its draft is known.
class TransitionHead {
 public:
  virtual ~TransitionHead() = default;

  // The floats of scratch that Correct takes for each row, at most.
  virtual std::int64_t ScratchWidth() const = 0;

  // Updates `logits`, which has a column for each of the output matrix's rows. `states` are what
  // that matrix read. A head that was trained to do so returns for each row the chance that its
  // draft is accepted if all before it are. Any other returns nothing.
  virtual std::vector<float> Correct(Ops& ops, Matrix states, std::span<const TokenId> previous,
                                     Scratch scratch, Matrix logits) const = 0;
};

}  // namespace lockstep
