#pragma once

#include <array>

namespace lockstep {

// How often a draft token was right, given that those before it were, by the evidence for it.
// Old outcomes fade.
class AcceptanceRates {
 public:
  // `memory` is about how many outcomes count, for each level of evidence.
  explicit AcceptanceRates(float memory) : decay_(1 - 1 / memory) {}

  // What to expect of a lookup before anything has been seen.
  static float Prior(int evidence);

  void Record(int evidence, bool accepted);

  // The rate, drawn towards `prior` while outcomes are few.
  float Estimate(int evidence, float prior) const;

 private:
  static constexpr int kLevels = 9;

  struct Tally {
    float accepted = 0;
    float tried = 0;
  };

  static int LevelOf(int evidence);

  float decay_;
  std::array<Tally, kLevels> tallies_{};
};

}  // namespace lockstep
