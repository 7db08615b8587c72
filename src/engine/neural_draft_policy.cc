#include "engine/neural_draft_policy.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/log.h"

namespace lockstep {
namespace {

constexpr Seconds kFirstGuess{1e-4};  // Of the fixed time of a pass.

// A drafter gets this many drafts, whatever they cost, to show whether it works at all.
constexpr int kDraftsToJudge = 24;
constexpr int kAlmostNone = 1;

// After that, while it is not in use, it may take this share of the time to prove itself.
constexpr double kProbeShare = 0.005;
constexpr int kProbeTokens = 2;

// A probe begins with reading what the drafter has missed, and that can grow dearer by more than
// its share of a step. So only this much of the reply is charged for, or it would never be due. An
// executor reads at least as many tokens in one call.
constexpr int kBacklogTokens = 256;

// A draft may grow to twice its usual length and this much. A drafter of one pass computes all that
// is asked for, so it gets only half as many more.
constexpr int kSpareTokens = 4;

// Drafts must promise this much more speed than the lookups alone. The best of many estimates is
// too high on average, and under load a narrow gain is really a loss.
constexpr double kLeastAdvantage = 1.02;

// `self` reads the model's cache, so it never has to catch up.
bool KeepsOwnCache(const DrafterInfo& info) { return info.method != NameOf(DraftMethod::kSelf); }

// The time to read what the drafter has missed, shared among the tokens that the reply is likely
// to have yet. A limit is often just the rest of the context, so it counts only as a bound. A
// prefix that the model found in the cache is likely to be in the drafter's too.
Seconds CatchUpPerToken(const Sequence& sequence, int position, const StepCost& pass_cost) {
  const int missed =
      position - std::max(sequence.drafting.seen_by_drafter, sequence.usage.cached_tokens);
  constexpr int kUsualReply = 256;
  const int length = sequence.reply.output_length();
  const int to_come = std::min(sequence.reply.max_tokens() - length, std::max(length, kUsualReply));
  if (missed <= pass_cost.hidden_rows()) return {};
  return pass_cost.Marginal({.other_rows = static_cast<double>(missed)}, 1) / std::max(to_come, 1);
}

StepWork PerPass(const StepWork& work, int passes) {
  return {work.sampled_rows / passes, work.other_rows / passes, work.keys / passes,
          work.context / passes};
}

}  // namespace

NeuralDraftPolicy::NeuralDraftPolicy(const DrafterInfo& info, int hidden_rows,
                                     const std::optional<FixedCosts>& fixed, Clock clock)
    : info_(&info),
      clock_(std::move(clock)),
      pass_cost_(fixed ? StepCost::Fixed(fixed->draft_pass, fixed->row)
                       : StepCost(kFirstGuess, hidden_rows)) {}

std::vector<int> NeuralDraftPolicy::ChooseCounts(std::span<const Candidate> candidates,
                                                 std::span<const DraftOffer> lookups,
                                                 const StepOutlook& step) {
  std::vector<int> counts = MostProfitable(candidates, lookups, step);
  idle_steps_ = std::ranges::max(counts) > 0 ? 0 : std::min(idle_steps_ + 1, kPausedAfter);
  probe_credit_ += step.plain_time * kProbeShare;
  AddProbe(candidates, counts);
  return counts;
}

// Each pass reads the request's cache again.
void NeuralDraftPolicy::AddDraft(int position, int count, StepWork& work) const {
  work.Extend(position, count, count);
  work.context += static_cast<double>(position) * PassesFor(count);
}

Seconds NeuralDraftPolicy::TimeOfPasses(const StepWork& work, int deepest) const {
  const int passes = PassesFor(deepest);
  return pass_cost_.Predict(PerPass(work, passes)) * passes;
}

// What a token adds to a pass that serves `drafts` in all.
Seconds NeuralDraftPolicy::PriceOfToken(int position, int drafts) const {
  StepWork row;
  info_->one_pass ? row.Extend(position, 1, 1) : row.Add(position, 1, 1);
  return pass_cost_.Marginal(row, drafts - 1);
}

Seconds NeuralDraftPolicy::TimeFor(std::span<const Candidate> candidates,
                                   std::span<const int> counts) const {
  StepWork work;
  for (int i = 0; i < Count(counts); ++i) {
    if (counts[i] > 0) AddDraft(candidates[i].position, counts[i], work);
  }
  return TimeOfPasses(work, std::ranges::max(counts));
}

std::optional<DraftPrices> NeuralDraftPolicy::LeaveEndsOpen(std::span<PlannedSpan* const> spans,
                                                            const StepOutlook& step,
                                                            const DraftChoice& choice) const {
  if (!info_->rates_tokens) return std::nullopt;
  AddSpareRows(spans, step, choice);

  int other_rows = step.requests;
  int tokens = 0;
  int drafts = 0;
  std::int64_t positions = 0;
  for (const PlannedSpan* span : spans) {
    if (!span->verifies_neural) other_rows += span->draft_rows;
    if (span->neural_count == 0) continue;
    tokens += span->neural_count;
    positions += span->start;
    ++drafts;
  }
  const auto in_tokens = [&](Seconds time) {
    return static_cast<float>(time.count() * choice.rate());
  };
  DraftPrices prices{.odds = calibration_.Odds(), .key = in_tokens(step.cost->PriceOfKey())};
  if (!info_->one_pass) {
    prices.pass = in_tokens(pass_cost_.Predict({}));
    prices.drafting = in_tokens(PriceOfToken(static_cast<int>(positions / drafts), drafts));
  }
  for (int i = 0; i < tokens; ++i) {
    prices.rows.push_back(in_tokens(step.cost->PriceOfRow(other_rows + i)));
  }
  // The stopper takes the last price for all later rows.
  while (Count(prices.rows) > 1 && prices.rows.back() == prices.rows[prices.rows.size() - 2]) {
    prices.rows.pop_back();
  }
  return prices;
}

// The drafts take turns. Even if every row is used, the bounds of ChooseDraftLengths hold.
void NeuralDraftPolicy::AddSpareRows(std::span<PlannedSpan* const> spans, const StepOutlook& step,
                                     const DraftChoice& choice) const {
  std::vector<PlannedSpan*> growing;
  int rows = 0;
  int deepest = 0;
  for (PlannedSpan* span : spans) {
    rows += span->draft_rows;
    deepest = std::max(deepest, span->neural_count);
    if (span->verifies_neural && span->draft_rows > 0) growing.push_back(span);
  }
  if (growing.empty()) return;
  const Seconds pass = info_->one_pass ? Seconds::zero() : pass_cost_.Predict({});
  const Seconds drafting = PriceOfToken(growing.front()->start, Count(growing));

  Seconds time = choice.time;
  const auto grow = [&](PlannedSpan& span) {
    const int usual = span.draft_rows - span.spare_rows;
    const int most = info_->one_pass ? usual + kSpareTokens / 2 : 2 * usual + kSpareTokens;
    if (rows == step.max_rows ||
        span.draft_rows >= std::min({most, span.draft_limit, max_tokens()}))
      return false;
    const Seconds price = step.cost->PriceOfRow(step.requests + rows) +
                          step.cost->PriceOfKey() * span.start + drafting;
    const Seconds longer = time + price + (span.draft_rows == deepest ? pass : Seconds::zero());
    const bool outweighs_the_rest = price * (span.draft_rows + 1) > choice.time - price * usual;
    if (longer > choice.longest_time || (step.requests > 1 && outweighs_the_rest)) return false;
    time = longer;
    ++rows;
    ++span.spare_rows;
    span.neural_count = std::max(span.neural_count, ++span.draft_rows);
    deepest = std::max(deepest, span.neural_count);
    return true;
  };
  while (!growing.empty()) std::erase_if(growing, [&](PlannedSpan* span) { return !grow(*span); });
}

// Each pass has a fixed cost that all requests share, so the depths are tried in turn.
std::vector<int> NeuralDraftPolicy::MostProfitable(std::span<const Candidate> candidates,
                                                   std::span<const DraftOffer> lookups,
                                                   const StepOutlook& step) const {
  const double lookups_rate = ChooseDraftLengths(lookups, step).rate();
  const Seconds pass = pass_cost_.Predict({});
  const Seconds share_of_pass = pass / Count(candidates);

  std::vector<DraftOffer> offers(lookups.begin(), lookups.end());
  std::vector<std::vector<float>> chances(candidates.size());  // Empty where the lookup stays.
  int deepest = 0;
  for (int i = 0; i < Count(candidates); ++i) {
    Seconds price = PriceOfToken(candidates[i].position, Count(candidates));
    if (KeepsOwnCache(*info_)) {
      price += CatchUpPerToken(*candidates[i].sequence, candidates[i].position, pass_cost_);
    }
    DraftOffer own{lookups[i].position,
                   Chances(*candidates[i].sequence, std::min(candidates[i].limit, max_tokens())),
                   info_->one_pass ? price : price + share_of_pass};
    if (NetGain(own, step, lookups_rate) <= NetGain(lookups[i], step, lookups_rate)) continue;
    deepest = std::max(deepest, Count(own.chances));
    chances[i] = std::move(own.chances);
    offers[i] = {.position = own.position, .price = price};
  }

  std::vector<int> counts(candidates.size());
  double previous_rate = 0;
  for (int depth = 1; depth <= deepest; ++depth) {
    for (int i = 0; i < Count(candidates); ++i) {
      if (depth <= Count(chances[i])) offers[i].chances.push_back(chances[i][depth - 1]);
    }
    StepOutlook longer = step;
    longer.settled_time += pass * PassesFor(depth);
    const DraftChoice choice = ChooseDraftLengths(offers, longer);
    if (choice.rate() <= std::exchange(previous_rate, choice.rate())) break;
    if (choice.rate() <= kLeastAdvantage * lookups_rate) continue;
    for (int i = 0; i < Count(candidates); ++i)
      counts[i] = chances[i].empty() ? 0 : choice.lengths[i];
  }
  return counts;
}

// One request that would not use the drafter tries it anyway, if enough time has been saved up. It
// goes on asking, a call a step, until the drafter has read enough to answer.
void NeuralDraftPolicy::AddProbe(std::span<const Candidate> candidates, std::vector<int>& counts) {
  const auto unfinished = std::ranges::find_if(
      candidates, [](const Candidate& each) { return each.sequence->drafting.probe_calls > 0; });
  const std::size_t turn = unfinished != candidates.end() ? unfinished - candidates.begin()
                                                          : next_probe_++ % candidates.size();
  const Candidate& candidate = candidates[turn];
  DraftingState& state = candidate.sequence->drafting;
  const int count = std::min({kProbeTokens, candidate.limit, max_tokens()});
  if (state.probe_calls == 0) {
    if (counts[turn] > 0) return;
    if (calls_ >= kDraftsToJudge) {
      if (probe_credit_ < PriceOfProbe(candidate, count)) return;
      probe_credit_ = {};
    }
    state.probe_calls =
        1 + std::max(0, candidate.position - state.seen_by_drafter) / kBacklogTokens;
  }
  --state.probe_calls;
  if (counts[turn] == 0) counts[turn] = count;
}

Seconds NeuralDraftPolicy::PriceOfProbe(const Candidate& candidate, int count) const {
  const int seen = candidate.sequence->drafting.seen_by_drafter;
  const int charged_end =
      std::min(candidate.position,
               std::max(seen, candidate.sequence->reply.prompt_length()) + kBacklogTokens);
  StepWork work;
  if (KeepsOwnCache(*info_)) work.other_rows = std::max(0, charged_end - seen);
  AddDraft(candidate.position, count, work);
  return TimeOfPasses(work, count);
}

void NeuralDraftPolicy::Observe(const StepPlan& plan, Seconds took) {
  StepWork work;
  int deepest = 0;
  bool all_answered = true;
  for (const PlannedSpan& span : plan) {
    if (span.neural_count == 0) continue;
    DraftingState& state = span.sequence->drafting;
    const int drafted = info_->one_pass ? span.neural_count : Count(span.neural.tokens);
    deepest = std::max(deepest, drafted);
    AddDraft(span.start, drafted, work);
    if (KeepsOwnCache(*info_)) work.other_rows += std::max(0, span.start - state.seen_by_drafter);
    state.neural_is_silent = span.neural.tokens.empty();
    if (state.neural_is_silent) {
      all_answered = false;
    } else {
      state.seen_by_drafter = span.committed_end();
      state.probe_calls = 0;
    }
  }
  // The first call is slow for reasons that pass, and one that is still reading a long prompt has
  // done an unknown share of the work.
  calls_ = std::min(calls_ + 1, kDraftsToJudge);
  if (calls_ == 1 || !all_answered) return;
  const int passes = PassesFor(deepest);
  pass_cost_.Observe(PerPass(work, passes), took / passes);
}

void NeuralDraftPolicy::Rest() {
  LogWarning("The drafter brought down the workers, and rests for {} s.", next_rest_.count());
  rests_until_ = clock_() + std::exchange(next_rest_, 2 * next_rest_);
}

std::vector<float> NeuralDraftPolicy::Chances(const Sequence& sequence, int length) const {
  return record_.Chances(sequence.drafting.neural_acceptance, 0, length);
}

void NeuralDraftPolicy::Learn(const PlannedSpan& span) {
  Sequence& sequence = *span.sequence;
  const Draft& draft = span.neural;
  const auto committed = sequence.reply.tokens().subspan(span.committed_end());
  record_.Learn(sequence.drafting.neural_acceptance, draft, committed);
  // A grammar's mask can make any drafter look good, and its later tokens sure and wrong.
  if (sequence.grammar) return;
  // The token that ended the draft is judged too, by the model's own last one.
  const int judged = std::min({Count(span.neural_levels), Count(draft.tokens), Count(committed)});
  bool right = true;
  for (int i = 0; right && i < judged; ++i) {
    right = draft.tokens[i] == committed[i];
    calibration_.Record(span.neural_levels[i], right);
  }

  if (draft.tokens.empty() || committed.empty() || first_tokens_ == kDraftsToJudge) return;
  first_tokens_right_ += draft.tokens.front() == committed.front() ? 1 : 0;
  if (++first_tokens_ < kDraftsToJudge || first_tokens_right_ > kAlmostNone) return;
  LogWarning(
      "The {} drafter got the first token right in only {} of {} drafts. Replies are unaffected, "
      "and unless \"adaptive\" is false it is paused. Likely causes: it was trained for another "
      "model, fine-tune or thinking mode; the method is not the one it was trained with; or its "
      "config names the wrong layers of the target. `lockstep check` measures it.",
      name(), first_tokens_right_, kDraftsToJudge);
}

}  // namespace lockstep
