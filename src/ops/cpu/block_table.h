#pragma once

#include <cstddef>
#include <span>

#include "base/check.h"
#include "base/ids.h"

namespace lockstep::cpu {

// Returns the block that holds `position`, in a pool of `pool_blocks`.
inline std::ptrdiff_t BlockAt(std::span<const BlockId> table, int position, int block_size,
                              int pool_blocks) {
  const int index = position / block_size;
  CHECK(index < Count(table), "position {} in {} blocks", position, table.size());
  const std::ptrdiff_t block = ToIndex(table[index]);
  CHECK(block >= 0 && block < pool_blocks, "block {} of {}", block, pool_blocks);
  return block;
}

}  // namespace lockstep::cpu
