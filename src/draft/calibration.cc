#include "draft/calibration.h"

#include <algorithm>

namespace lockstep {
namespace {

// Level i runs from edge i to edge i + 1. They are closer near 1, where a small difference in the
// chance is a large one in the length of a run.
constexpr std::array<float, kConfidenceLevels + 1> kLevelEdges{0,    0.2F, 0.3F, 0.4F,  0.5F, 0.6F,
                                                               0.7F, 0.8F, 0.9F, 0.97F, 1};

constexpr float kCalibrationDecay = 1 - 1 / 2048.0F;
constexpr float kOutcomesOfPrior = 6;

}  // namespace

ConfidenceLevel LevelOfConfidence(float confidence) {
  const auto reached = [&](float edge) { return confidence >= edge; };
  return static_cast<ConfidenceLevel>(
      std::count_if(kLevelEdges.begin() + 1, kLevelEdges.end() - 1, reached));
}

void Calibration::Record(ConfidenceLevel level, bool accepted) {
  for (Tally& tally : levels_) {
    tally.accepted *= kCalibrationDecay;
    tally.out_of *= kCalibrationDecay;
  }
  levels_.at(level).accepted += accepted ? 1 : 0;
  levels_.at(level).out_of += 1;
}

std::vector<LevelOdds> Calibration::Odds() const {
  float all = 0;
  for (const Tally& tally : levels_) all += tally.out_of + kOutcomesOfPrior;
  std::vector<LevelOdds> odds(kConfidenceLevels);
  for (int i = 0; i < kConfidenceLevels; ++i) {
    const float claimed = (kLevelEdges[i] + kLevelEdges[i + 1]) / 2;
    const float outcomes = levels_[i].out_of + kOutcomesOfPrior;
    odds[i] = {outcomes / all, (levels_[i].accepted + kOutcomesOfPrior * claimed) / outcomes};
  }
  return odds;
}

}  // namespace lockstep
