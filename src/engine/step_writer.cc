#include "engine/step_writer.h"

namespace lockstep {

Step StepWriter::Begin(const StepPlan& plan, std::span<const RequestId> stopped) {
  replays_in_flight_ = !replays_.empty();
  Step step{.replays = std::exchange(replays_, {}),
            .release_all = std::exchange(release_all_, false)};
  for (const RequestId id : stopped) {
    if (tokens_sent_.erase(id) > 0) step.released.push_back(id);
  }

  step.updates.reserve(plan.size());
  for (const PlannedSpan& span : plan) {
    Sequence& sequence = *span.sequence;
    const std::span<const TokenId> tokens = sequence.reply.tokens();
    std::vector<BlockChange> changes = sequence.cache.TakeChanges();
    const auto [sent, is_new] = tokens_sent_.try_emplace(sequence.id);
    if (is_new) {
      step.admitted.push_back({.request = sequence.id,
                               .tokens = {tokens.begin(), tokens.end()},
                               .prompt_length = sequence.reply.prompt_length(),
                               .options = sequence.reply.row_options(),
                               .tables = sequence.cache.tables()});
    } else {
      step.updates.push_back({.request = sequence.id,
                              .committed = {tokens.begin() + sent->second, tokens.end()},
                              .changes = std::move(changes),
                              .blocks = Count(sequence.cache.tables().front())});
    }
    sent->second = Count(tokens);

    if (span.neural_count == 0) continue;
    const GrammarTracker* grammar = sequence.known_grammar();
    step.drafts.push_back({.request = sequence.id,
                           .count = span.neural_count,
                           .state = sequence.cache.state(),
                           .mask = grammar != nullptr ? grammar->mask() : nullptr});
  }
  return step;
}

void StepWriter::AddRun(const StepPlan& plan, CacheManager& cache, Step& step) {
  const bool drafts_now = !step.drafts.empty();
  step.stale = cache.TakeStale();
  step.spans.reserve(plan.size());
  for (const PlannedSpan& planned : plan) {
    Sequence& sequence = *planned.sequence;
    StepSpan span{.request = sequence.id,
                  .start = planned.start,
                  .committed_rows = planned.committed_rows,
                  .first_sampled = sequence.reply.first_wanted_row(),
                  .state = cache.UseState(sequence.cache, planned.committed_end()),
                  .masks = planned.masks};
    if (drafts_now && planned.verifies_neural) {
      span.neural_rows = planned.draft_rows;
    } else {
      span.draft.assign(planned.drafts().begin(), planned.drafts().end());
    }
    step.spans.push_back(std::move(span));
  }
}

LateMasks StepWriter::MasksOf(const StepPlan& plan) {
  LateMasks masks;
  masks.spans.reserve(plan.size());
  for (const PlannedSpan& span : plan) masks.spans.push_back(span.masks);
  return masks;
}

bool StepWriter::Reset() {
  const bool undone = replays_in_flight_ || !replays_.empty();
  *this = {};
  return undone;
}

}  // namespace lockstep
