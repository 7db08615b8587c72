#include "engine/neural_draft_policy.h"

#include <algorithm>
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

StepWork PerPass(const StepWork& work, int passes) {
  return {work.sampled_rows / passes, work.other_rows / passes, work.keys / passes};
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
  probe_credit_ += step.base_time * kProbeShare;
  AddProbe(candidates, counts);
  return counts;
}

// Each pass has a fixed cost that all requests share, so the depths are tried in turn.
std::vector<int> NeuralDraftPolicy::MostProfitable(std::span<const Candidate> candidates,
                                                   std::span<const DraftOffer> lookups,
                                                   const StepOutlook& step) const {
  DraftChoice best = ChooseDraftLengths(lookups, step);
  const Seconds pass = pass_cost_.Predict({});
  const Seconds share_of_pass = pass / Count(candidates);

  std::vector<DraftOffer> offers(lookups.begin(), lookups.end());
  std::vector<std::vector<float>> chances(candidates.size());  // Empty where the lookup stays.
  int deepest = 0;
  for (int i = 0; i < Count(candidates); ++i) {
    StepWork row;
    row.Add(candidates[i].position, 1, 1);
    const Seconds price = pass_cost_.Marginal(row, Count(candidates) - 1);
    DraftOffer own{lookups[i].position,
                   Chances(*candidates[i].sequence, std::min(candidates[i].limit, max_tokens())),
                   info_->one_pass ? price : price + share_of_pass};
    if (NetGain(own, step, best.rate()) <= NetGain(lookups[i], step, best.rate())) continue;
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
    longer.base_time += pass * PassesFor(depth);
    DraftChoice choice = ChooseDraftLengths(offers, longer);
    if (choice.rate() <= std::exchange(previous_rate, choice.rate())) break;
    if (choice.rate() <= best.rate()) continue;
    for (int i = 0; i < Count(candidates); ++i)
      counts[i] = chances[i].empty() ? 0 : choice.lengths[i];
    best = std::move(choice);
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
  StepWork work{.other_rows = std::max(0.0, static_cast<double>(charged_end - seen))};
  work.Add(candidate.position, count, count);
  const int passes = PassesFor(count);
  return pass_cost_.Predict(PerPass(work, passes)) * passes;
}

void NeuralDraftPolicy::Observe(const StepPlan& plan, Seconds took) {
  StepWork work;
  int deepest = 0;
  bool all_answered = true;
  for (const PlannedSpan& span : plan) {
    if (span.neural_count == 0) continue;
    DraftingState& state = span.sequence->drafting;
    deepest = std::max(deepest, span.neural_count);
    work.Add(span.start, span.neural_count, span.neural_count);
    work.other_rows += std::max(0, span.start - state.seen_by_drafter);  // It first reads these.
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

void NeuralDraftPolicy::Learn(Sequence& sequence, const Draft& draft,
                              std::span<const TokenId> committed) {
  record_.Learn(sequence.drafting.neural_acceptance, draft, committed);
  // A grammar's mask can make any drafter look good.
  if (draft.tokens.empty() || committed.empty() || sequence.grammar ||
      first_tokens_ == kDraftsToJudge) {
    return;
  }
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
