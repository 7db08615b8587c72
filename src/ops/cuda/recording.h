#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ops/cuda/gpu.h"
#include "ops/cuda/team.h"

namespace lockstep::cuda {

// All that a step queues on the GPU's stream.
struct Recording {
  // A call of Team::AllGather.
  struct Gather {
    int launches_before;
    std::byte* buffer;
    std::size_t bytes;

    bool operator==(const Gather&) const = default;
  };

  std::vector<Launch> launches;
  std::vector<Gather> gathers;

  bool empty() const { return launches.empty() && gathers.empty(); }
  bool operator==(const Recording&) const = default;

  // A hash of all that operator== compares.
  std::uint64_t Digest() const;

  // Queues it all in order. `team` may be null if there are no gathers. If `paced`, it waits for
  // the GPU before each gather, so that the length of a step does not look like a silent rank.
  void Queue(Gpu& gpu, Team* team, bool paced) const;
};

}  // namespace lockstep::cuda
