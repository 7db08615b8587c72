#include "engine/neural_draft_policy.h"

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace lockstep {
namespace {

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

NeuralDraftPolicy::NeuralDraftPolicy(Executor& executor, CacheManager& cache, Clock clock)
    : executor_(&executor),
      info_(&executor.info().drafter.value()),
      cache_(&cache),
      clock_(std::move(clock)) {}

std::vector<int> NeuralDraftPolicy::ChooseCounts(std::span<PlannedSpan* const> spans,
                                                 std::span<const DraftOffer> lookups,
                                                 const StepOutlook& step) {
  std::vector<int> counts = MostProfitable(spans, lookups, step);
  idle_steps_ = std::ranges::max(counts) > 0 ? 0 : std::min(idle_steps_ + 1, kPausedAfter);
  probe_credit_ += step.base_time * kProbeShare;
  AddProbe(spans, counts);
  return counts;
}

// Each pass has a fixed cost that all requests share, so the depths are tried in turn.
std::vector<int> NeuralDraftPolicy::MostProfitable(std::span<PlannedSpan* const> spans,
                                                   std::span<const DraftOffer> lookups,
                                                   const StepOutlook& step) const {
  DraftChoice best = ChooseDraftLengths(lookups, step);
  const Seconds pass = pass_cost_.Predict({});
  const Seconds share_of_pass = pass / Count(spans);

  std::vector<DraftOffer> offers(lookups.begin(), lookups.end());
  std::vector<std::vector<float>> chances(spans.size());  // Empty where the lookup stays.
  int deepest = 0;
  for (int i = 0; i < Count(spans); ++i) {
    StepWork row;
    row.Add(spans[i]->start, 1, 1);
    const Seconds price = pass_cost_.Marginal(row, Count(spans) - 1);
    DraftOffer own{lookups[i].position,
                   Chances(*spans[i]->sequence, std::min(spans[i]->draft_limit, max_tokens())),
                   info_->one_pass ? price : price + share_of_pass};
    if (NetGain(own, step, best.rate()) <= NetGain(lookups[i], step, best.rate())) continue;
    deepest = std::max(deepest, Count(own.chances));
    chances[i] = std::move(own.chances);
    offers[i] = {.position = own.position, .price = price};
  }

  std::vector<int> counts(spans.size());
  double previous_rate = 0;
  for (int depth = 1; depth <= deepest; ++depth) {
    for (int i = 0; i < Count(spans); ++i) {
      if (depth <= Count(chances[i])) offers[i].chances.push_back(chances[i][depth - 1]);
    }
    StepOutlook longer = step;
    longer.base_time += pass * PassesFor(depth);
    DraftChoice choice = ChooseDraftLengths(offers, longer);
    if (choice.rate() <= std::exchange(previous_rate, choice.rate())) break;
    if (choice.rate() <= best.rate()) continue;
    for (int i = 0; i < Count(spans); ++i) counts[i] = chances[i].empty() ? 0 : choice.lengths[i];
    best = std::move(choice);
  }
  return counts;
}

// One request that would not use the drafter tries it anyway, if enough time has been saved up. It
// goes on asking, a call a step, until the drafter has read enough to answer.
void NeuralDraftPolicy::AddProbe(std::span<PlannedSpan* const> spans, std::vector<int>& counts) {
  const auto unfinished = std::ranges::find_if(
      spans, [](const PlannedSpan* span) { return span->sequence->probe_calls > 0; });
  const std::size_t turn =
      unfinished != spans.end() ? unfinished - spans.begin() : next_probe_++ % spans.size();
  const PlannedSpan& span = *spans[turn];
  Sequence& sequence = *span.sequence;
  const int count = std::min({kProbeTokens, span.draft_limit, max_tokens()});
  if (sequence.probe_calls == 0) {
    if (counts[turn] > 0) return;
    if (calls_ >= kDraftsToJudge) {
      if (probe_credit_ < PriceOfProbe(span, count)) return;
      probe_credit_ = {};
    }
    sequence.probe_calls = 1 + std::max(0, span.start - sequence.seen_by_drafter) / kBacklogTokens;
  }
  --sequence.probe_calls;
  if (counts[turn] == 0) counts[turn] = count;
}

Seconds NeuralDraftPolicy::PriceOfProbe(const PlannedSpan& span, int count) const {
  const int seen = span.sequence->seen_by_drafter;
  const int charged_end =
      std::min(span.start, std::max(seen, span.sequence->reply.prompt_length()) + kBacklogTokens);
  StepWork work{.other_rows = std::max(0.0, static_cast<double>(charged_end - seen))};
  work.Add(span.start, count, count);
  const int passes = PassesFor(count);
  return pass_cost_.Predict(PerPass(work, passes)) * passes;
}

// The mean pass. A drafter must first read the tokens that it has not seen.
StepWork NeuralDraftPolicy::WorkOfPass(std::span<PlannedSpan* const> spans,
                                       std::span<const int> counts) const {
  StepWork work;
  for (int i = 0; i < Count(spans); ++i) {
    if (counts[i] == 0) continue;
    work.Add(spans[i]->start, counts[i], counts[i]);
    work.other_rows += std::max(0, spans[i]->start - spans[i]->sequence->seen_by_drafter);
  }
  return PerPass(work, PassesFor(std::ranges::max(counts)));
}

std::vector<Draft> NeuralDraftPolicy::Propose(std::span<PlannedSpan* const> spans,
                                              std::span<const int> counts) {
  std::vector<int> granted(spans.size());
  std::vector<DraftEntry> entries;
  for (int i = 0; i < Count(spans); ++i) {
    Sequence& sequence = *spans[i]->sequence;
    const int end = spans[i]->committed_end();
    granted[i] = cache_->GrowWithoutEvicting(sequence.cache, end + counts[i]) - end;
    if (granted[i] == 0) continue;
    const std::span<const TokenId> tokens = sequence.reply.tokens();
    entries.push_back({.request = sequence.id,
                       .tokens = {tokens.begin(), tokens.end()},
                       .count = granted[i],
                       .tables = sequence.cache.tables(),
                       .state = sequence.cache.state(),
                       .rules = sequence.reply.rules(),
                       .mask = sequence.grammar ? sequence.grammar->mask() : nullptr});
  }
  std::vector<Draft> drafts(spans.size());
  if (entries.empty()) return drafts;

  const Seconds began = clock_();
  calls_ = std::min(calls_ + 1, kDraftsToJudge);
  std::vector<std::vector<TokenId>> results = executor_->Draft(entries);
  results.resize(entries.size());
  // The first call is slow for reasons that pass, and one that is still reading a long prompt has
  // done an unknown share of the work.
  if (calls_ > 1 && std::ranges::none_of(results, &std::vector<TokenId>::empty)) {
    const int passes = PassesFor(std::ranges::max(granted));
    pass_cost_.Observe(WorkOfPass(spans, granted), (clock_() - began) / passes);
  }

  auto result = results.begin();
  for (int i = 0; i < Count(spans); ++i) {
    if (granted[i] == 0) continue;
    drafts[i].tokens = std::move(*result++);
    if (drafts[i].tokens.empty()) continue;
    spans[i]->sequence->seen_by_drafter = spans[i]->committed_end();
    spans[i]->sequence->probe_calls = 0;
  }
  return drafts;
}

std::vector<float> NeuralDraftPolicy::Chances(const Sequence& sequence, int length) const {
  return record_.Chances(sequence.model_acceptance, 0, length);
}

void NeuralDraftPolicy::Learn(Sequence& sequence, const Draft& draft,
                              std::span<const TokenId> committed) {
  record_.Learn(sequence.model_acceptance, draft, committed);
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
