#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace lockstep {

// A band of the confidence that a neural drafter has in a token. Higher is surer.
using ConfidenceLevel = std::uint8_t;
inline constexpr int kConfidenceLevels = 10;

// `confidence` is the drafter's own idea of the chance that the token is accepted.
ConfidenceLevel LevelOfConfidence(float confidence);

struct LevelOdds {
  float share = 0;   // Of the drafter's tokens that have this level.
  float chance = 0;  // That such a token is accepted, if those before it are.
};

// Learns what each level of a drafter's confidence is worth. Old outcomes fade.
class Calibration {
 public:
  void Record(ConfidenceLevel level, bool accepted);

  // Has an entry for each level. Until there are outcomes, it takes the drafter at its word.
  std::vector<LevelOdds> Odds() const;

 private:
  struct Tally {
    float accepted = 0;
    float out_of = 0;
  };

  std::array<Tally, kConfidenceLevels> levels_{};
};

}  // namespace lockstep
