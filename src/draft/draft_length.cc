#include "draft/draft_length.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/ids.h"

namespace lockstep {

namespace {

Seconds PriceOfToken(const DraftOffer& offer, const StepCost& cost, int rows_before) {
  StepWork row;
  row.Add(offer.position, 1, 1);
  return cost.Marginal(row, rows_before) + offer.price;
}

}  // namespace

float DraftOffer::expected_tokens() const {
  return std::accumulate(chances.begin(), chances.end(), 0.0F);
}

bool DraftOffer::TakeIfBetter(std::vector<float> other) {
  if (!chances.empty() && std::accumulate(other.begin(), other.end(), 0.0F) <= expected_tokens())
    return false;
  chances = std::move(other);
  return true;
}

DraftChoice ChooseDraftLengths(std::span<const DraftOffer> offers, const StepOutlook& step) {
  // A near-certain token that is already drafted is verified whatever a row seems to cost, so that
  // a price that is too high gets measured again.
  constexpr double kNearCertain = 0.9;

  struct Row {
    int offer;
    float tokens;
    double rate;
  };
  std::vector<Seconds>
      prices;  // Of each offer's rows, once they no longer hide behind the streaming.
  std::vector<Row> rows;
  prices.reserve(offers.size());
  for (int i = 0; i < Count(offers); ++i) {
    prices.push_back(PriceOfToken(offers[i], *step.cost, step.cost->hidden_rows()));
    for (const float chance : offers[i].chances)
      rows.push_back({i, chance, chance / prices[i].count()});
  }
  std::ranges::sort(rows, std::greater(), &Row::rate);

  // A row raises the step's rate exactly if its own rate is higher.
  DraftChoice choice{std::vector<int>(offers.size()), step.requests + step.settled_tokens,
                     step.base_time};
  int added = 0;
  for (const Row& row : rows) {
    if (added == step.max_rows) break;
    const DraftOffer& offer = offers[row.offer];
    const int before = step.requests + added;
    const Seconds time = before < step.cost->hidden_rows() ? PriceOfToken(offer, *step.cost, before)
                                                           : prices[row.offer];
    const bool drafted = offer.price == Seconds::zero();
    if (row.tokens / time.count() <= choice.rate() && !(drafted && row.tokens >= kNearCertain))
      continue;
    ++choice.lengths[row.offer];
    ++added;
    choice.tokens += row.tokens;
    choice.time += time;
  }
  return choice;
}

double NetGain(const DraftOffer& offer, const StepOutlook& step, double rate) {
  double gain = 0;
  for (int i = 0; i < Count(offer.chances); ++i) {
    const double forgone = PriceOfToken(offer, *step.cost, step.requests + i).count() * rate;
    gain += std::max(0.0, offer.chances[i] - forgone);
  }
  return gain;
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
