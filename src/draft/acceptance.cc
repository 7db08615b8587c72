#include "draft/acceptance.h"

#include <algorithm>

namespace lockstep {

void AcceptanceRates::Tally::Add(float decay, bool hit, float weight) {
  accepted = accepted * decay + (hit ? 1.0F : 0.0F);
  out_of = out_of * decay + weight;
}

float AcceptanceRates::Tally::Rate(float prior) const {
  constexpr float kPriorWeight = 3;
  return (accepted + kPriorWeight * prior) / (out_of + kPriorWeight);
}

void AcceptanceRates::Record(int evidence, float prior, bool accepted) {
  levels_.at(LevelOf(evidence)).Add(decay_, accepted, 1);
  against_priors_.Add(decay_, accepted, prior);
}

float AcceptanceRates::Estimate(int evidence, float prior) const {
  return levels_.at(LevelOf(evidence)).Rate(prior * std::min(1.0F, against_priors_.Rate(1)));
}

int AcceptanceRates::LevelOf(int evidence) {
  constexpr std::array<int, kLevels - 1> kStarts{1, 2, 3, 4, 6, 9, 16, 32, 64};
  return static_cast<int>(std::ranges::upper_bound(kStarts, evidence) - kStarts.begin());
}

}  // namespace lockstep
