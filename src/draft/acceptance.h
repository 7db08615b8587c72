#pragma once

#include <array>

namespace lockstep {

// How often a draft token was right, given that those before it were, by the evidence for it.
// Old outcomes fade.
class AcceptanceRates {
 public:
  // `memory` is about how many outcomes count, for each level of evidence.
  explicit AcceptanceRates(float memory) : decay_(1 - 1 / memory) {}

  // `prior` is what would be expected without these outcomes.
  void Record(int evidence, float prior, bool accepted);

  // The rate, drawn towards `prior` while outcomes are few. A drafter that falls short of its
  // priors at some levels is doubted at the others too.
  float Estimate(int evidence, float prior) const;

 private:
  static constexpr int kLevels = 10;

  struct Tally {
    float accepted = 0;
    float out_of = 0;

    void Add(float decay, bool hit, float weight);
    float Rate(float prior) const;
  };

  static int LevelOf(int evidence);

  float decay_;
  std::array<Tally, kLevels> levels_{};
  Tally against_priors_;
};

}  // namespace lockstep
