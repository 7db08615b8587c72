#pragma once

#include "checkpoint/stored_matrix.h"
#include "parallel/shard.h"

namespace lockstep {

// Consecutive rows of a matrix, such as one head's, that serve as a matrix of their own.
struct RowBlock {
  IndexRange rows;
  bool transposed = false;
};

// The result borrows what `whole` points to. A quantised matrix is decoded to `decoded` if it is
// transposed, since its scales would then run the wrong way, or if it has an order of inputs.
StoredMatrix CutBlock(const HostMatrix& whole, const RowBlock& block, DType decoded);

}  // namespace lockstep
