#pragma once

#include <cstddef>
#include <vector>

#include "base/clock.h"
#include "ops/tensor.h"

namespace lockstep::cuda {

// One GPU's link to those of the other ranks. Its methods throw RankFault. Destroying it ends the
// exchanges that still wait on the GPU, and blocks while a graph that has captured one exists.
class Peers {
 public:
  virtual ~Peers() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Queues on `stream` what fills `buffer`, which has `bytes` for each rank, with the other ranks'
  // parts of theirs. If one rank captures this call, all must, and all must then launch the graphs
  // of that capture together.
  virtual void AllGather(std::byte* buffer, std::size_t bytes, void* stream) = 0;

  // Throws if the link has failed, or if a wait for the others has lasted too long.
  virtual void Watch(Seconds waited) = 0;
};

// A matrix that one rank sends to all others.
struct Parcel {
  Matrix matrix;
  int room_rows;  // At least matrix.rows. Only this decides the sizes of launches and exchanges.
};

using Parcels = std::vector<Parcel>;

}  // namespace lockstep::cuda
