#include "draft/draft_stopper.h"

#include <algorithm>

#include "base/ids.h"

namespace lockstep {

DraftStopper::DraftStopper(const DraftPrices& prices, std::span<const int> positions)
    : prices_(&prices) {
  drafts_.reserve(positions.size());
  for (const int position : positions) drafts_.push_back({.position = position});
}

float DraftStopper::PriceOfRow(const Growing& draft, int rows_before) const {
  return prices_->rows.at(std::min(rows_before, Count(prices_->rows) - 1)) +
         prices_->key * static_cast<float>(draft.position);
}

void DraftStopper::Rate(int draft, float confidence) {
  Growing& rated = drafts_[draft];
  const ConfidenceLevel level = LevelOfConfidence(confidence);
  rated.rating.levels.push_back(level);
  rated.chance *= prices_->odds.at(level).chance;
  if (rated.chance <= PriceOfRow(rated, rows_)) {
    rated.chance = 0;
    return;
  }
  ++rated.rating.worth_verifying;
  ++rows_;
}

// Chances only fall along a draft, so it is enough to look one token ahead. That token will be
// verified only if its own level makes it worth the row.
std::vector<int> DraftStopper::WorthExtending(std::span<const int> drafts) const {
  std::vector<int> extended;
  float all_gains = 0;
  for (const int draft : drafts) {
    const Growing& growing = drafts_[draft];
    const float row = PriceOfRow(growing, rows_ + Count(extended));
    float gain = -prices_->drafting;
    for (const auto [share, chance] : prices_->odds) {
      gain += share * std::max(0.0F, growing.chance * chance - row);
    }
    if (gain <= 0) continue;
    extended.push_back(draft);
    all_gains += gain;
  }
  if (all_gains <= prices_->pass) extended.clear();
  return extended;
}

}  // namespace lockstep
