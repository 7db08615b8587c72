#pragma once

#include <span>

#include "ops/tensor.h"

namespace lockstep {

// A matrix of which rank r has computed the columns from bounds[r] up to bounds[r + 1].
struct SplitMatrix {
  Matrix matrix;
  std::span<const int> bounds;  // One more than there are ranks. A rank's share may be empty.
  // If the number of rows depends on the data, this is the most that it could have been. A device
  // that replays steps makes room for that many, so that the step recurs.
  int most_rows = 0;
};

// Moves activations between ranks. It only copies, so the number of ranks cannot change a bit.
class Communicator {
 public:
  virtual ~Communicator() = default;

  // Fills in the other ranks' columns, in one exchange. Every rank makes the same calls, with the
  // same shapes. Throws RankFault if one has died or stays silent.
  virtual void AllGather(std::span<const SplitMatrix> matrices) = 0;
};

}  // namespace lockstep
