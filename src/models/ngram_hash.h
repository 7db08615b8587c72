#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/ids.h"

namespace lockstep {

// Chooses the rows of Qwen4's n-gram table for a token. Each length of n-gram from 2 up has equally
// many heads, and each head has a range of rows whose size is a prime of its own.
struct NgramHash {
  std::vector<std::int64_t> multipliers;  // For the token itself, and then for each before it.
  std::vector<std::int64_t> sizes;        // For each head.
  std::vector<std::int64_t> offsets;      // The first row of each head.
  // It stands for the tokens before a sequence's first, and for all that precede one like it.
  TokenId boundary{};

  int lookback() const { return Count(multipliers) - 1; }

  // Appends each head's row for the last of `tokens`.
  void AppendRows(std::span<const TokenId> tokens, std::vector<std::int64_t>& rows) const;
};

struct NgramSettings {
  int vocab_size = 0;
  int longest = 0;  // The tokens of the longest n-gram.
  int heads_per_length = 0;
  int least_rows = 0;  // Of a head.
  int seed = 0;
  TokenId boundary{};
};

// Derives the hash of a model's table number `table`, as transformers does.
NgramHash MakeNgramHash(const NgramSettings& settings, int table);

}  // namespace lockstep
