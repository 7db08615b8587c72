#include "draft/draft_length.h"

#include <algorithm>

#include "base/ids.h"

namespace lockstep {

std::vector<int> ChooseDraftLengths(std::span<const DraftOffer> offers, const StepWork& base,
                                    const StepCost& cost, int max_rows) {
  // A near-certain token is verified whatever a row seems to cost, so that a price that is too high
  // gets measured again.
  constexpr double kNearCertain = 0.9;

  struct Row {
    int offer;
    double tokens;
    double seconds;
  };
  std::vector<Row> rows;
  for (int i = 0; i < Count(offers); ++i) {
    StepWork one;
    one.Add(offers[i].position, 1, 1);
    const double seconds = cost.Marginal(one).count();
    for (const float chance : offers[i].chances) rows.push_back({i, chance, seconds});
  }
  std::ranges::stable_sort(rows, std::greater(),
                           [](const Row& row) { return row.tokens / row.seconds; });

  // A row raises the step's rate exactly if its own rate is higher.
  std::vector<int> lengths(offers.size());
  double tokens = base.sampled_rows;
  double seconds = cost.Predict(base).count();
  for (const Row& row : rows) {
    if (max_rows == 0) break;
    if (row.tokens * seconds <= tokens * row.seconds && row.tokens < kNearCertain) continue;
    ++lengths[row.offer];
    --max_rows;
    tokens += row.tokens;
    seconds += row.seconds;
  }
  return lengths;
}

std::vector<int> FullDraftLengths(std::span<const DraftOffer> offers, int max_rows) {
  std::vector<int> lengths(offers.size());
  for (bool grew = true; grew;) {
    grew = false;
    for (int i = 0; i < Count(offers) && max_rows > 0; ++i) {
      if (lengths[i] == Count(offers[i].chances)) continue;
      ++lengths[i];
      --max_rows;
      grew = true;
    }
  }
  return lengths;
}

}  // namespace lockstep
