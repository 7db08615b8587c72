#pragma once

#include <cstdint>

#include "models/scratch.h"
#include "ops/ops.h"

namespace lockstep {

// Connects a part of a layer to a residual stream that is made of several streams side by side,
// [rows, streams * hidden]. It takes the place of the norm before the part and of the sum after it.
// Running it changes nothing in it.
struct Residual {
  virtual ~Residual() = default;

  // The floats of scratch that Read takes for each row.
  virtual std::int64_t ScratchWidth() const = 0;

  // Mixes the streams `x` into the part's input `h`, [rows, hidden], which may be an operand.
  // Leaves what Write needs in `memo`, [rows, memo_floats].
  virtual void Read(Ops& ops, Matrix x, Scratch scratch, Matrix h, Matrix memo) const = 0;

  // Adds the part's result `y`, [rows, hidden], to the streams `x`.
  virtual void Write(Ops& ops, Matrix y, Matrix memo, Matrix x) const = 0;

  int streams = 1;
  int memo_floats = 0;  // It is 0 for the connection to the head, which only reads.
};

}  // namespace lockstep
