#pragma once

#include <cstdint>

#include "models/scratch.h"
#include "ops/ops.h"

namespace lockstep {

// The part of a layer that works on each row by itself. Running it changes nothing in it.
struct FeedForward {
  virtual ~FeedForward() = default;

  // The floats of scratch that Add takes for each row.
  virtual std::int64_t ScratchWidth() const = 0;

  // Adds its result for `h` to `out` on every rank. Both are [rows, hidden], and may not overlap.
  // `h` may be an operand, but is in float32 if the layer has no norm before it.
  virtual void Add(Ops& ops, Matrix h, Scratch scratch, Matrix out) const = 0;
};

}  // namespace lockstep
