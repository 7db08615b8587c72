#include "draft/trigram_index.h"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace lockstep {

void TrigramIndex::Extend(std::span<const TokenId> tokens) {
  constexpr std::size_t kFewestBuckets = 256;
  if (latest_.size() <= tokens.size()) {
    previous_.clear();
    latest_.assign(std::max(kFewestBuckets, std::bit_ceil(tokens.size() + 1)), 0);
  }
  const int shift = 64 - std::countr_zero(latest_.size());
  const int first = std::max(Count(previous_), kTokens);
  previous_.resize(tokens.size() + 1);
  for (int end = first; end <= Count(tokens); ++end) {
    std::uint64_t hash = 0;
    for (const TokenId token : tokens.subspan(end - kTokens, kTokens)) {
      hash = (hash + ToIndex(token)) * 0x9E3779B97F4A7C15;
    }
    int& latest = latest_[hash >> shift];
    previous_[end] = latest;
    latest = end;
  }
}

int PreviousUnigram(std::span<const TokenId> tokens, int end) {
  const int first = std::max(0, Count(tokens) - TrigramIndex::kRecentTokens);
  const TokenId wanted = tokens.back();
  // A loop of fixed length and without an exit is one that the compiler vectorises.
  constexpr int kStride = 32;
  for (--end; end - kStride >= first; end -= kStride) {
    const TokenId* const run = &tokens[end - kStride];
    int found = 0;
#pragma GCC unroll 8
    for (int i = 0; i < kStride; ++i) found |= -static_cast<int>(run[i] == wanted);
    if (found != 0) break;
  }
  while (end > first && tokens[end - 1] != wanted) --end;
  return end > first ? end : 0;
}

}  // namespace lockstep
