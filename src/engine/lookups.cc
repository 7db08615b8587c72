#include "engine/lookups.h"

#include <new>
#include <utility>

#include "base/log.h"
#include "draft/edit_drafter.h"
#include "draft/grammar_drafter.h"
#include "draft/ngram_drafter.h"
#include "draft/prediction_drafter.h"
#include "draft/suffix_drafter.h"

namespace lockstep {
namespace {

DraftQuery QueryFor(const Sequence& sequence, int limit) {
  return {.request = sequence.id,
          .tokens = sequence.reply.tokens(),
          .limit = limit,
          .prompt_length = sequence.reply.prompt_length(),
          .cache_namespace = sequence.cache_namespace,
          .prediction = sequence.drafting.prediction};
}

}  // namespace

Lookups::Lookups(std::vector<std::unique_ptr<Drafter>> drafters, int vocab_size)
    : vocab_size_(vocab_size) {
  for (auto& drafter : drafters) lookups_.push_back({std::move(drafter)});
}

void Lookups::Ask(PlannedSpan& span) {
  Sequence& sequence = *span.sequence;
  DraftingState& state = sequence.drafting;
  state.lookup_acceptance.resize(lookups_.size(), TrackRecord::ForNewRequest());
  span.lookups.resize(lookups_.size());
  DraftQuery query = QueryFor(sequence, span.draft_limit);
  query.index = &state.index;
  const GrammarTracker* grammar = sequence.known_grammar();
  if (grammar != nullptr) query.forced = grammar->forced();

  try {
    if (!lookups_.empty()) state.index.Extend(query.tokens);
  } catch (const std::bad_alloc& error) {
    return LogDrafterFailure(name(0), error.what(), lookups_.front().has_failed);
  }
  for (int i = 0; i < Count(lookups_); ++i) {
    Lookup& lookup = lookups_[i];
    Draft& draft = span.lookups[i];
    try {
      draft = lookup.drafter->Propose(query);
    } catch (const std::exception& error) {
      LogDrafterFailure(name(i), error.what(), lookup.has_failed);
    }
    CutDraft(draft.tokens, query.limit, vocab_size_);
    if (draft.tokens.empty()) continue;
    if (grammar != nullptr && !grammar->Allows(draft.tokens.front())) continue;
    std::vector<float> chances =
        lookup.record.Chances(state.lookup_acceptance[i], draft.evidence, Count(draft.tokens));
    if (span.lookup_offer.TakeIfBetter(std::move(chances))) span.best_lookup = i;
  }
}

void Lookups::Learn(const PlannedSpan& span) {
  Sequence& sequence = *span.sequence;
  const auto committed = sequence.reply.tokens().subspan(span.committed_end());
  for (int i = 0; i < Count(span.lookups); ++i) {
    lookups_[i].record.Learn(sequence.drafting.lookup_acceptance[i], span.lookups[i], committed);
  }
  if (!sequence.reply.finish() || sequence.drafting.max_tokens == 0) return;
  for (Lookup& lookup : lookups_) {
    try {
      lookup.drafter->Remember(QueryFor(sequence, 1));
    } catch (const std::exception& error) {
      LogDrafterFailure(lookup.drafter->name(), error.what(), lookup.has_failed);
    }
  }
}

std::vector<std::unique_ptr<Drafter>> CreateLookups(const SpeculativeConfig& config,
                                                    bool has_neural_drafter) {
  std::vector<std::unique_ptr<Drafter>> lookups;
  if (!config.enabled() || (has_neural_drafter && !config.adaptive)) return lookups;
  lookups.push_back(
      std::make_unique<NgramDrafter>(config.prompt_lookup_min, config.prompt_lookup_max));
  if (config.method == DraftMethod::kSuffix) {
    lookups.push_back(std::make_unique<SuffixDrafter>(config.suffix));
  }
  if (config.adaptive) {
    lookups.push_back(std::make_unique<EditDrafter>());
    lookups.push_back(std::make_unique<PredictionDrafter>());
    lookups.push_back(std::make_unique<GrammarDrafter>());
  }
  return lookups;
}

void LogDrafterFailure(std::string_view drafter, std::string_view cause, bool& has_failed) {
  Log(std::exchange(has_failed, true) ? LogLevel::kDebug : LogLevel::kWarning,
      fmt::format("The {} drafter failed, which costs speed and changes no reply: {}", drafter,
                  cause));
}

}  // namespace lockstep
