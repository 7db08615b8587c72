#include "draft/track_record.h"

#include <algorithm>
#include <bit>

namespace lockstep {

std::vector<float> TrackRecord::Chances(const AcceptanceRates& own, int evidence,
                                        int length) const {
  constexpr float kNegligible = 0.003F;
  std::vector<float> chances(length);
  float chance = 1;
  float rate = 0;
  for (int i = 0; i < length; ++i) {
    const int level = LevelAt(evidence, i);
    if (i == 0 || level != LevelAt(evidence, i - 1)) rate = own.Estimate(level, Overall(level));
    chance *= rate;
    if (chance < kNegligible) break;
    chances[i] = chance;
  }
  return chances;
}

void TrackRecord::Learn(AcceptanceRates& own, const Draft& draft,
                        std::span<const TokenId> committed) {
  bool right = true;
  for (int i = 0; right && i < std::min(Count(committed), Count(draft.tokens)); ++i) {
    const int level = LevelAt(draft.evidence, i);
    right = committed[i] == draft.tokens[i];
    own.Record(level, Overall(level), right);
    overall_.Record(level, Prior(level), right);
  }
}

int TrackRecord::LevelAt(int evidence, int index) const {
  constexpr int kConclusive = 32;
  constexpr unsigned kLongMatch = 16;  // From here on, only a doubling makes a difference.
  if (kind_ == Kind::kModel) return std::min(index, 1);
  const auto match = static_cast<unsigned>(std::clamp(evidence, 0, kConclusive) + index);
  return static_cast<int>(match < kLongMatch ? match : std::bit_floor(match));
}

float TrackRecord::Prior(int level) const {
  const auto match = static_cast<float>(std::max(level, 1));
  return kind_ == Kind::kModel ? 0.7F : match / (match + 2);
}

}  // namespace lockstep
