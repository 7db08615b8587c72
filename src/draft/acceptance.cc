#include "draft/acceptance.h"

#include <algorithm>

namespace lockstep {

float AcceptanceRates::Prior(int evidence) {
  const auto run = static_cast<float>(std::clamp(evidence, 1, 32));
  return run / (run + 2);
}

void AcceptanceRates::Record(int evidence, bool accepted) {
  Tally& tally = tallies_.at(LevelOf(evidence));
  tally.accepted = tally.accepted * decay_ + (accepted ? 1.0F : 0.0F);
  tally.tried = tally.tried * decay_ + 1;
}

float AcceptanceRates::Estimate(int evidence, float prior) const {
  constexpr float kPriorWeight = 2;
  const Tally& tally = tallies_.at(LevelOf(evidence));
  return (tally.accepted + kPriorWeight * prior) / (tally.tried + kPriorWeight);
}

int AcceptanceRates::LevelOf(int evidence) {
  constexpr std::array<int, kLevels - 1> kStarts{1, 2, 3, 4, 6, 9, 16, 32};
  return static_cast<int>(std::ranges::upper_bound(kStarts, evidence) - kStarts.begin());
}

}  // namespace lockstep
