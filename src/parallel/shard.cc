#include "parallel/shard.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/ids.h"

namespace lockstep {
namespace {

// Every back end packs weights in tiles of this many outputs, or of a divisor.
constexpr int kTile = 32;

int FirstHead(int rank, int ranks, int heads, int groups) {
  const int group_size = heads / groups;
  const int group = rank * groups / ranks;
  if (ranks <= groups) return group * group_size;
  const int first_sharer = CeilDiv(group * ranks, groups);
  const int sharers = CeilDiv((group + 1) * ranks, groups) - first_sharer;
  return group * group_size + (rank - first_sharer) * group_size / sharers;
}

}  // namespace

Split::Split(const Shard& shard, std::vector<int> bounds, int least)
    : shard_(shard), bounds_(std::move(bounds)) {
  const int first = bounds_[shard.rank];
  local_ = {first, std::max(bounds_[shard.rank + 1] - first, least)};
}

Split SplitOutputs(const Shard& shard, int outputs) {
  const std::int64_t tiles = CeilDiv(outputs, kTile);
  std::vector<int> bounds(shard.size + 1, outputs);
  for (int rank = 0; rank < shard.size; ++rank) {
    bounds[rank] = static_cast<int>(tiles * rank / shard.size) * kTile;
  }
  return {shard, std::move(bounds), 1};
}

HeadSplit SplitHeads(const Shard& shard, int heads, int groups, int head_width) {
  std::vector<int> bounds(shard.size + 1);
  for (int rank = 0; rank <= shard.size; ++rank) {
    bounds[rank] = FirstHead(rank, shard.size, heads, groups) * head_width;
  }
  Split columns(shard, std::move(bounds), head_width);
  const IndexRange local{columns.local().first / head_width, columns.local().count / head_width};
  const int group_size = heads / groups;
  return {local, {local.first / group_size, CeilDiv(local.count, group_size)}, std::move(columns)};
}

}  // namespace lockstep
