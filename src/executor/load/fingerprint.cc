#include "executor/load/fingerprint.h"

#include <array>
#include <bit>
#include <cstdint>
#include <map>
#include <span>
#include <string_view>

#include <fmt/core.h>

#include "base/error.h"
#include "checkpoint/digest.h"
#include "executor/load/arithmetic_revision.h"
#include "parallel/exchange.h"

namespace lockstep {
namespace {

// Hashes what every rank knows by itself: all but the matrices' rows. The quantiser's settings,
// whichever file they are in, reach the digest of the weights as the formats that they led to.
std::uint64_t HashCommonPart(const NumericSettings& numeric, const Config& config,
                             std::span<const RopeSpec> ropes, const WeightDigest& weights) {
  Digest digest;
  // The device is left out, since all that compute one arithmetic give the same bits.
  const bool portable = numeric.arithmetic == Arithmetic::kPortable;
  digest.Add(kArithmeticRevision)
      .Add(std::string_view(portable ? "cpu" : NameOf(numeric.arithmetic)));
  digest.Add(NameOf(numeric.dtype)).Add(NameOf(numeric.kv_dtype)).Add(NameOf(numeric.quantization));
  for (const RopeSpec& rope : ropes) {
    digest.Add(std::as_bytes(std::span(rope.frequencies)));
    digest.Add(std::bit_cast<std::uint32_t>(rope.magnitude));
  }
  return digest.Add(config.Dump()).Add(weights.common()).value();
}

[[noreturn]] void RefuseDifferentRanks(std::int64_t rank) {
  throw ConfigError(
      "Ranks 0 and {} differ in their checkpoint, numeric settings or kind of device. Give all "
      "ranks the same files and flags.",
      rank);
}

}  // namespace

WeightDigest StartWeightDigest(Ops& ops, const RankGroup& ranks) {
  return {ops.HostThreads(), ranks.local_rank, ranks.local_size};
}

std::string AgreeOnFingerprint(const RankGroup& ranks, const NumericSettings& numeric,
                               const Config& config, std::span<const RopeSpec> ropes,
                               const WeightDigest& weights) {
  const std::uint64_t common = HashCommonPart(numeric, config, ropes, weights);
  // A host's ranks are consecutive, so its first rank stands for it.
  const auto all = Exchange(ranks, std::array{std::int64_t{ranks.rank - ranks.local_rank},
                                              std::bit_cast<std::int64_t>(common),
                                              std::bit_cast<std::int64_t>(weights.row_sum())});
  std::map<std::int64_t, std::uint64_t> sum_by_host;
  for (int rank = 0; rank < Count(all); ++rank) {
    const auto& [host, their_common, row_sum] = all[rank];
    if (their_common != all.front()[1]) RefuseDifferentRanks(rank);
    sum_by_host[host] += std::bit_cast<std::uint64_t>(row_sum);
  }
  const std::uint64_t rows = sum_by_host.begin()->second;
  for (const auto& [host, sum] : sum_by_host) {
    if (sum != rows) RefuseDifferentRanks(host);
  }
  return fmt::format("fp_{:012x}", Digest().Add(common).Add(rows).value() >> 16);
}

}  // namespace lockstep
