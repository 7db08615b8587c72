#include "draft/draft_length.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/ids.h"

namespace lockstep {

namespace {

// A near-certain token that is already drafted is verified whatever a row seems to cost, so that a
// price that is too high gets measured again.
constexpr double kNearCertain = 0.9;

// Other requests' drafts may make a request's tokens take this many times as long.
constexpr double kMostSlowdown = 2;

float SumOf(std::span<const float> chances) {
  return std::accumulate(chances.begin(), chances.end(), 0.0F);
}

// What each of the offer's tokens costs, beside its row.
Seconds OwnPrice(const DraftOffer& offer, const StepCost& cost) {
  return offer.price + cost.PriceOfKey() * offer.position;
}

struct OfferedToken {
  int offer = 0;
  int index = 0;
  float chance = 0;
  float rate = 0;
};

// The best first, at the price of a row that no longer hides behind the streaming.
std::vector<OfferedToken> RankTokens(std::span<const DraftOffer> offers, const StepOutlook& step) {
  const Seconds row = step.cost->PriceOfRow(std::max(step.requests, step.cost->hidden_rows()));
  std::vector<OfferedToken> tokens;
  for (int i = 0; i < Count(offers); ++i) {
    const auto price = static_cast<float>((row + OwnPrice(offers[i], *step.cost)).count());
    for (int index = 0; index < Count(offers[i].chances); ++index) {
      const float chance = offers[i].chances[index];
      if (chance == 0) break;
      tokens.push_back({i, index, chance, chance / price});
    }
  }
  std::ranges::sort(tokens, [](const OfferedToken& a, const OfferedToken& b) {
    return a.rate != b.rate ? a.rate > b.rate : a.index < b.index;
  });
  return tokens;
}

struct TimeLimits {
  Seconds step{std::numeric_limits<double>::infinity()};
  Seconds draft{std::numeric_limits<double>::infinity()};
};

// A row raises the step's rate exactly if its own rate is higher.
DraftChoice TakeTokens(std::span<const DraftOffer> offers, std::span<const OfferedToken> ranked,
                       const StepOutlook& step, const TimeLimits& limits) {
  DraftChoice choice{.lengths = std::vector<int>(offers.size()),
                     .times = std::vector<Seconds>(offers.size()),
                     .tokens = step.requests + step.settled_tokens,
                     .time = step.plain_time + step.settled_time};
  const int rows_before = step.requests + step.settled_rows;
  Seconds row = step.cost->PriceOfRow(rows_before);
  int added = 0;
  for (const OfferedToken& token : ranked) {
    if (added == step.max_rows) break;
    if (token.index != choice.lengths[token.offer]) continue;
    const DraftOffer& offer = offers[token.offer];
    const Seconds time = row + OwnPrice(offer, *step.cost);
    const bool sure = offer.price == Seconds::zero() && token.chance >= kNearCertain;
    if (token.chance / time.count() <= choice.rate() && !sure) continue;
    if (choice.time + time > limits.step || choice.times[token.offer] + time > limits.draft)
      continue;
    ++choice.lengths[token.offer];
    choice.times[token.offer] += time;
    choice.tokens += token.chance;
    choice.time += time;
    row = step.cost->PriceOfRow(rows_before + ++added);
  }
  return choice;
}

// The fewest draft tokens that any request of the step can expect.
double LeastGain(std::span<const DraftOffer> offers, const DraftChoice& choice,
                 const StepOutlook& step) {
  double least = Count(offers) < step.requests ? step.least_settled_gain
                                               : std::numeric_limits<double>::infinity();
  for (int i = 0; i < Count(offers); ++i) {
    least = std::min<double>(least, SumOf(std::span(offers[i].chances).first(choice.lengths[i])));
  }
  return least;
}

}  // namespace

float DraftOffer::expected_tokens() const { return SumOf(chances); }

bool DraftOffer::TakeIfBetter(std::vector<float> other) {
  if (!chances.empty() && SumOf(other) <= expected_tokens()) return false;
  chances = std::move(other);
  return true;
}

// Shorter drafts make both bounds tighter, so it chooses again until they hold.
DraftChoice ChooseDraftLengths(std::span<const DraftOffer> offers, const StepOutlook& step) {
  const std::vector<OfferedToken> ranked = RankTokens(offers, step);
  TimeLimits limits;
  while (true) {
    DraftChoice choice = TakeTokens(offers, ranked, step, limits);
    if (step.requests == 1) return choice;
    choice.longest_time = kMostSlowdown * step.plain_time * (1 + LeastGain(offers, choice, step));
    const Seconds heaviest = offers.empty() ? Seconds::zero() : std::ranges::max(choice.times);
    const Seconds longest_draft = (kMostSlowdown - 1) * (choice.time - heaviest);
    if (heaviest == Seconds::zero() ||
        (choice.time <= choice.longest_time && heaviest <= longest_draft)) {
      return choice;
    }
    limits = {std::min(limits.step, choice.longest_time), std::min(limits.draft, longest_draft)};
  }
}

double NetGain(const DraftOffer& offer, const StepOutlook& step, double rate) {
  const Seconds own = OwnPrice(offer, *step.cost);
  double gain = 0;
  for (int i = 0; i < Count(offer.chances) && offer.chances[i] > 0; ++i) {
    const double forgone = (step.cost->PriceOfRow(step.requests + i) + own).count() * rate;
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
