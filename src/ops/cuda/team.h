#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "ops/cuda/gpu.h"
#include "ops/cuda/peers.h"

namespace lockstep::cuda {

// What a rank tells the others about the step that it is about to run.
struct Ballot {
  std::uint64_t digest = 0;  // Of its recording.
  std::int32_t launches = 0;
  std::int32_t declined = 0;  // Not zero if it cannot use a graph.

  bool operator==(const Ballot&) const = default;
};

// The GPUs that run a model together, as one of them sees them. `gpu` must outlive it. Every method
// throws RankFault if another rank fails or stays silent.
class Team {
 public:
  Team(Gpu& gpu, std::unique_ptr<Peers> peers);

  int rank() const { return peers_->rank(); }
  int size() const { return peers_->size(); }

  // Queues an exchange on the GPU's stream, as Peers::AllGather does.
  void AllGather(std::byte* buffer, std::size_t bytes);

  // Returns every rank's ballot, in order of rank. All ranks call this together. It waits for the
  // GPU.
  std::vector<Ballot> Vote(const Ballot& own);

  // Waits for the GPU, which by itself would wait for ever for a rank that is gone.
  void AwaitIdle();

 private:
  Gpu& gpu_;
  std::shared_ptr<std::byte> pinned_ballots_;
  std::shared_ptr<std::byte> device_ballots_;
  std::unique_ptr<Peers> peers_;  // It goes first, since freeing memory waits for its exchanges.
};

}  // namespace lockstep::cuda
