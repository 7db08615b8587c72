#include "models/ngram_hash.h"

#include <limits>

namespace lockstep {
namespace {

constexpr std::uint64_t kSplitMixStep = 0x9E3779B97F4A7C15;

std::uint64_t SplitMix(std::uint64_t state) {
  state += kSplitMixStep;
  state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9;
  state = (state ^ (state >> 27)) * 0x94D049BB133111EB;
  return state ^ (state >> 31);
}

bool IsPrime(std::int64_t number) {
  for (std::int64_t divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return false;
  }
  return number > 1;
}

}  // namespace

void NgramHash::AppendRows(std::span<const TokenId> tokens, std::vector<std::int64_t>& rows) const {
  const auto term = [&](TokenId token, int back) {
    return static_cast<std::uint64_t>(ToIndex(token)) *
           static_cast<std::uint64_t>(multipliers[back]);
  };
  const int heads = Count(sizes) / lookback();
  std::uint64_t mixed = term(tokens.back(), 0);
  bool within = true;
  for (int back = 1; back <= lookback(); ++back) {
    within = within && back < Count(tokens) && tokens.rbegin()[back] != boundary;
    mixed ^= term(within ? tokens.rbegin()[back] : boundary, back);
    for (int head = (back - 1) * heads; head < back * heads; ++head) {
      const std::int64_t rest = static_cast<std::int64_t>(mixed) % sizes[head];
      rows.push_back(offsets[head] + (rest < 0 ? rest + sizes[head] : rest));
    }
  }
}

NgramHash MakeNgramHash(const NgramSettings& settings, int table) {
  constexpr std::uint64_t kSeedStep = 10007;
  NgramHash hash{.boundary = settings.boundary};
  // No product with a token overflows.
  const std::uint64_t bound = std::numeric_limits<std::int64_t>::max() / settings.vocab_size / 2;
  std::uint64_t state = settings.seed + kSeedStep * table;
  for (int i = 0; i < settings.longest; ++i) {
    state += kSplitMixStep;
    hash.multipliers.push_back(static_cast<std::int64_t>(2 * (SplitMix(state) % bound) + 1));
  }

  // The heads of all tables take consecutive primes.
  const int heads = (settings.longest - 1) * settings.heads_per_length;
  std::int64_t prime = settings.least_rows - 1;
  std::int64_t offset = 0;
  for (int head = -table * heads; head < heads; ++head) {
    ++prime;
    while (!IsPrime(prime)) ++prime;
    if (head < 0) continue;
    hash.sizes.push_back(prime);
    hash.offsets.push_back(offset);
    offset += prime;
  }
  return hash;
}

}  // namespace lockstep
