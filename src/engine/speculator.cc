#include "engine/speculator.h"

#include <algorithm>
#include <utility>

#include "base/check.h"

namespace lockstep {
namespace {

// About what the lookups and the choice of a drafter take for one request, and the share of a step
// that the device may wait for them. Beyond that, a choice that is one step old is the smaller
// loss.
constexpr Seconds kPlanningTime{10e-6};
constexpr double kPlanningShare = 0.01;

// A step commits one token more than it accepts. A request's max_tokens lies within max_model_len,
// so this keeps to both.
int DraftLimit(const Sequence& sequence) {
  const int room = sequence.reply.max_tokens() - sequence.reply.output_length() - 1;
  return std::min(sequence.drafting.max_tokens, room);
}

// A lookup is as good in the next step as in this one only if this proposal holds for a long way.
DraftOffer NextLookupOffer(const PlannedSpan& span) {
  constexpr int kLongWay = 15;
  DraftOffer offer{span.committed_end(), span.lookup_offer.chances};
  if (offer.chances.empty()) return offer;
  const float holds =
      offer.chances[std::min(Count(offer.chances), std::max(span.draft_rows, kLongWay)) - 1];
  for (float& chance : offer.chances) chance *= holds;
  return offer;
}

}  // namespace

Speculator::Speculator(Lookups lookups, std::optional<NeuralDraftPolicy> neural,
                       const StepCost& cost, const EngineOptions& options)
    : lookups_(std::move(lookups)),
      neural_(std::move(neural)),
      cost_(&cost),
      adaptive_(options.speculation.adaptive) {}

// For the next step, a request counts if this one computes the last of its prompt.
Speculator::Round Speculator::Gather(StepPlan& plan, bool next_step) const {
  const auto decodes = [&](const PlannedSpan& span) {
    return next_step ? span.committed_end() == Count(span.sequence->reply.tokens())
                     : span.sequence->decoding();
  };
  Round round{.step = {.requests = static_cast<int>(std::ranges::count_if(plan, decodes)),
                       .max_rows = max_rows_,
                       .cost = cost_}};
  round.spans.reserve(round.step.requests);
  round.candidates.reserve(round.step.requests);
  StepWork base;
  for (PlannedSpan& span : plan) {
    if (!decodes(span)) continue;
    Sequence& sequence = *span.sequence;
    const int position = span.committed_end() - 1;
    base.Add(position, 1, 1);
    // Others would have to wait for the masks of a slow grammar's drafts.
    if (sequence.grammar && sequence.grammar->slow() && round.step.requests > 1) continue;
    const int limit = std::min(DraftLimit(sequence), max_rows_);
    if (limit <= 0) continue;
    round.spans.push_back(&span);
    round.candidates.push_back({&sequence, position, limit});
  }
  round.step.plain_time = cost_->Predict(base);
  return round;
}

void Speculator::Plan(StepPlan& plan, int max_rows) {
  max_rows_ = max_rows;
  prices_.reset();
  const Round round = Gather(plan, /*next_step=*/false);
  if (round.spans.empty()) return;
  for (int i = 0; i < Count(round.spans); ++i) {
    PlannedSpan& span = *round.spans[i];
    span.draft_limit = round.candidates[i].limit;
    span.lookup_offer.position = span.committed_end();
    if (!IsSettled(*span.sequence)) lookups_.Ask(span);
  }

  const std::vector<int> counts = NeuralCounts(round);
  StepOutlook step = round.step;
  if (Count(round.spans) == step.requests) step.least_settled_gain = max_rows;
  StepWork settled;
  std::vector<PlannedSpan*> open;
  std::vector<DraftOffer> offers;
  for (int i = 0; i < Count(round.spans); ++i) {
    PlannedSpan& span = *round.spans[i];
    const Sequence& sequence = *span.sequence;
    span.neural_count = counts[i];
    if (IsSettled(sequence)) {
      span.verifies_neural = true;
      span.draft_rows = std::min(counts[i], step.max_rows);
      step.max_rows -= span.draft_rows;
      step.settled_rows += span.draft_rows;
      const double gain = sequence.drafting.planned_gain.value_or(0);
      step.settled_tokens += gain;
      step.least_settled_gain = std::min(step.least_settled_gain, gain);
      settled.Extend(span.committed_end(), span.draft_rows, span.draft_rows);
      continue;
    }
    open.push_back(&span);
    DraftOffer& offer = offers.emplace_back(span.lookup_offer);
    // A drafter that may not answer must not cost a request its lookup's draft.
    const bool lookup_stays = sequence.drafting.neural_is_silent && !offer.chances.empty();
    span.verifies_neural =
        counts[i] > 0 && !lookup_stays && offer.TakeIfBetter(neural_->Chances(sequence, counts[i]));
  }
  const bool asks_neural = std::ranges::max(counts) > 0;
  step.settled_time = cost_->Marginal(settled, step.requests);
  if (asks_neural) step.settled_time += neural_->TimeFor(round.candidates, counts);
  const DraftChoice choice = adaptive_ ? ChooseDraftLengths(offers, step)
                                       : DraftChoice{.lengths = FullDraftLengths(offers, max_rows)};
  for (int i = 0; i < Count(open); ++i) open[i]->draft_rows = choice.lengths[i];
  if (adaptive_ && asks_neural) prices_ = neural_->LeaveEndsOpen(round.spans, round.step, choice);
}

// Whether the request gets the neural draft that was planned for it, without asking the lookups.
// What a grammar forces is worth more than any guess, so it is asked for wherever it is known.
bool Speculator::IsSettled(const Sequence& sequence) const {
  const DraftingState& state = sequence.drafting;
  return planned_ahead_ && state.planned_count > 0 && state.planned_gain &&
         !state.neural_is_silent && sequence.known_grammar() == nullptr;
}

std::vector<int> Speculator::NeuralCounts(const Round& round) {
  std::vector<int> counts(round.spans.size());
  if (!neural_ || neural_->resting()) return counts;
  if (!adaptive_) {
    std::vector<DraftOffer> whole(counts.size());
    for (int i = 0; i < Count(counts); ++i) {
      whole[i].chances.resize(std::min(round.candidates[i].limit, neural_->max_tokens()));
    }
    return FullDraftLengths(whole, max_rows_);
  }
  if (!planned_ahead_) {
    std::vector<DraftOffer> offers;
    offers.reserve(round.spans.size());
    for (const PlannedSpan* span : round.spans) offers.push_back(span->lookup_offer);
    return neural_->ChooseCounts(round.candidates, offers, round.step);
  }
  for (int i = 0; i < Count(counts); ++i) {
    const NeuralDraftPolicy::Candidate& candidate = round.candidates[i];
    counts[i] = std::min(candidate.sequence->drafting.planned_count, candidate.limit);
  }
  return counts;
}

void Speculator::PlanAhead(StepPlan& plan) {
  if (!neural_ || !adaptive_) return;
  for (PlannedSpan& span : plan) {
    if (span.draft_limit > 0 && span.lookups.empty()) lookups_.Ask(span);
    span.sequence->drafting.planned_count = 0;
  }
  const Round round = Gather(plan, /*next_step=*/true);
  planned_ahead_ = kPlanningTime * Count(round.spans) > kPlanningShare * round.step.plain_time;
  if (!planned_ahead_ || neural_->resting()) return;
  std::vector<DraftOffer> offers;
  offers.reserve(round.spans.size());
  for (const PlannedSpan* span : round.spans) offers.push_back(NextLookupOffer(*span));
  const std::vector<int> counts = neural_->ChooseCounts(round.candidates, offers, round.step);
  for (int i = 0; i < Count(counts); ++i) {
    Sequence& sequence = *round.candidates[i].sequence;
    sequence.drafting.planned_count = counts[i];
    // A probe asks the drafter even where a lookup is better.
    const bool better = offers[i].TakeIfBetter(neural_->Chances(sequence, counts[i]));
    sequence.drafting.planned_gain =
        better ? std::optional(offers[i].expected_tokens()) : std::nullopt;
  }
}

void Speculator::TakeNeuralDrafts(StepPlan& plan, StepResult& result) {
  if (result.drafts.empty()) return;
  if (result.draft_error)
    LogDrafterFailure(neural_->name(), *result.draft_error, neural_has_failed_);
  int answer = 0;
  for (PlannedSpan& span : plan) {
    if (span.neural_count == 0) continue;
    CHECK(answer < Count(result.drafts), "the executor left out a draft");
    span.neural.tokens = std::move(result.drafts[answer]);
    int usable = Count(span.neural.tokens);
    if (answer < Count(result.ratings)) {
      usable = std::min(usable, result.ratings[answer].worth_verifying);
      span.neural_levels = std::move(result.ratings[answer].levels);
    }
    if (span.verifies_neural) span.draft_rows = std::min(span.draft_rows, usable);
    ++answer;
  }
  neural_->Observe(plan, result.drafting_time);
}

void Speculator::Learn(const PlannedSpan& span) {
  if (neural_) neural_->Learn(span);
  lookups_.Learn(span);
}

std::string_view Speculator::MethodOf(const PlannedSpan& span) const {
  return span.verifies_neural ? neural_->name() : lookups_.name(span.best_lookup);
}

}  // namespace lockstep
