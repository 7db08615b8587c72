#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "models/layer.h"

// These complete the claims of all layers' mixers (models/mixer.h), and return what they add up to.
namespace lockstep {

// The different rotary embeddings of a model, whose angles are computed once for all layers.
class RopeTable {
 public:
  RopeTable() = default;
  explicit RopeTable(std::span<Layer> layers);

  // They are in the order in which layers first use them.
  std::span<const RopeSpec> specs() const { return specs_; }

  // The floats of scratch that Angles takes for each row.
  std::int64_t ScratchWidth() const { return Scratch::Width(columns_); }

  // Returns the angles of all embeddings side by side, in memory that it takes from `scratch`.
  Matrix Angles(Ops& ops, std::span<const int> positions, Scratch& scratch) const;

 private:
  std::vector<RopeSpec> specs_;
  int columns_ = 0;
};

// Both lists have an entry for each group of attention layers.
struct CacheGroups {
  std::vector<KvShape> shapes;  // They have this rank's heads.
  std::vector<int> windows;     // As in CacheLayout. The first group keeps all positions.
};

// Forms groups of layers that have one window and one shape, the same on every rank. At least one
// layer must claim a KV cache.
CacheGroups AssignCacheGroups(std::span<Layer> layers);

// Forms a group for each shape, whatever the windows. This suits a drafter, which keeps all
// positions from `first_position` on.
std::vector<KvShape> AssignDrafterGroups(std::span<Layer> layers, int first_position);

// The groups are formed before the executor chooses the size of a block.
std::vector<KvShape> WithBlockSize(std::vector<KvShape> shapes, int block_size);

StateSize AssignStates(std::span<Layer> layers);

}  // namespace lockstep
