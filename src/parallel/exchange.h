#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "base/rank_fault.h"
#include "parallel/rank_group.h"

namespace lockstep {

// RankGroup::exchange, for numbers. A lone rank gets its own.
template <std::size_t kCount>
std::vector<std::array<std::int64_t, kCount>> Exchange(
    const RankGroup& ranks, const std::array<std::int64_t, kCount>& own) {
  if (ranks.size == 1) return {own};
  std::vector<std::array<std::int64_t, kCount>> all;
  for (const std::string& bytes :
       ranks.exchange({reinterpret_cast<const char*>(&own), sizeof own})) {
    if (bytes.size() != sizeof own)
      throw RankFault("Rank {} is at another point of its start.", all.size());
    std::memcpy(&all.emplace_back(), bytes.data(), sizeof own);
  }
  return all;
}

}  // namespace lockstep
