#pragma once

#include <span>
#include <vector>

#include "draft/calibration.h"

namespace lockstep {

// What the engine knows that decides where a step's neural drafts should end. Each price is in
// tokens: those that the engine would commit in that time.
struct DraftPrices {
  std::vector<LevelOdds> odds;  // For each level of confidence.
  float pass = 0;               // Of one more pass of the drafter, which all drafts share.
  float drafting = 0;           // Of each token in that pass.
  std::vector<float> rows;      // Of verifying the step's first draft token, its second, and so on.
  float key = 0;                // A row costs this too, for each position before it.
};

// What became of one draft.
struct DraftRating {
  std::vector<ConfidenceLevel> levels;  // For each token that was rated.
  int worth_verifying = 0;              // How many of those.
};

// Ends each of a step's neural drafts where the drafter is too unsure for another token to pay. It
// runs in the executor, between the drafter's passes. It reads no clock, so all ranks agree.
class DraftStopper {
 public:
  // Borrows `prices`, whose lists are not empty. Draft i begins at `positions[i]`.
  DraftStopper(const DraftPrices& prices, std::span<const int> positions);

  // Hears of a draft's next token. `confidence` is as in LevelOfConfidence.
  void Rate(int draft, float confidence);

  // Returns those of `drafts` that should get another token, in their order. That is none, unless
  // together they pay for the pass.
  std::vector<int> WorthExtending(std::span<const int> drafts) const;

  const DraftRating& rating(int draft) const { return drafts_[draft].rating; }

 private:
  struct Growing {
    int position = 0;
    float chance = 1;  // That all its tokens are accepted. It is zero once one is not worth a row.
    DraftRating rating;
  };

  float PriceOfRow(const Growing& draft, int rows_before) const;

  const DraftPrices* prices_;
  std::vector<Growing> drafts_;
  int rows_ = 0;  // Of all drafts, so far.
};

}  // namespace lockstep
