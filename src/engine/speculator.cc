#include "engine/speculator.h"

#include <algorithm>
#include <numeric>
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
          .prediction = sequence.prediction};
}

// A step commits one token more than it accepts. A request's max_tokens lies within max_model_len,
// so this keeps to both.
int DraftLimit(const Sequence& sequence) {
  const int room = sequence.reply.max_tokens() - sequence.reply.output_length() - 1;
  // Each row has a copy of the request's lists, which may name the whole vocabulary.
  constexpr int kListedTokensPerDraft = 1 << 18;
  const int affordable = kListedTokensPerDraft / (sequence.reply.rules().ListedTokens() + 1);
  return std::min({sequence.max_drafts, room, affordable});
}

}  // namespace

std::vector<std::unique_ptr<Drafter>> CreateLookups(const SpeculativeConfig& config,
                                                    bool has_model_drafter) {
  std::vector<std::unique_ptr<Drafter>> lookups;
  if (!config.enabled() || (has_model_drafter && !config.adaptive)) return lookups;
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

Speculator::Speculator(std::vector<std::unique_ptr<Drafter>> lookups,
                       std::optional<NeuralDraftPolicy> model, bool adaptive, int vocab_size)
    : model_(std::move(model)), adaptive_(adaptive), vocab_size_(vocab_size) {
  for (auto& drafter : lookups) lookups_.push_back({std::move(drafter)});
}

void Speculator::Plan(std::span<PlannedSpan* const> spans, const StepCost& cost, int max_rows) {
  StepWork base;
  std::vector<PlannedSpan*> asking;
  std::vector<DraftOffer> offers;
  for (PlannedSpan* span : spans) {
    base.Add(span->start, 1, 1);
    // Others would have to wait for the masks of a slow grammar's drafts.
    const auto& grammar = span->sequence->grammar;
    if (grammar && grammar->slow() && spans.size() > 1) continue;
    span->draft_limit = std::min(DraftLimit(*span->sequence), max_rows);
    if (span->draft_limit == 0) continue;
    asking.push_back(span);
    offers.push_back(BestLookup(*span));
  }
  if (asking.empty()) return;

  const StepOutlook step{Count(spans), cost.Predict(base), max_rows, &cost};
  if (model_) AddModelDrafts(asking, offers, step);
  const std::vector<int> lengths =
      adaptive_ ? ChooseDraftLengths(offers, step).lengths : FullDraftLengths(offers, max_rows);
  for (int i = 0; i < Count(asking); ++i) asking[i]->draft_rows = lengths[i];
}

DraftOffer Speculator::BestLookup(PlannedSpan& span) {
  Sequence& sequence = *span.sequence;
  sequence.lookup_acceptance.resize(lookups_.size(), TrackRecord::ForNewRequest());
  span.proposals.resize(lookups_.size() + 1);
  DraftQuery query = QueryFor(sequence, span.draft_limit);
  if (sequence.grammar) query.forced = sequence.grammar->forced();

  DraftOffer offer{.position = span.committed_end()};
  for (int i = 0; i < Count(lookups_); ++i) {
    Draft& draft = span.proposals[i];
    try {
      draft = Sanitize(lookups_[i].drafter->Propose(query), query.limit);
    } catch (const std::exception& error) {
      Report(lookups_[i].drafter->name(), error);
    }
    const AcceptanceRates& own = sequence.lookup_acceptance[i];
    Consider(span, i, lookups_[i].record.Chances(own, draft.evidence, Count(draft.tokens)), offer);
  }
  return offer;
}

void Speculator::AddModelDrafts(std::span<PlannedSpan* const> spans, std::span<DraftOffer> offers,
                                const StepOutlook& step) {
  std::vector<int> counts;
  if (adaptive_) {
    counts = model_->ChooseCounts(spans, offers, step);
  } else {
    std::vector<DraftOffer> whole(spans.size());
    for (int i = 0; i < Count(spans); ++i) {
      whole[i].chances.resize(std::min(spans[i]->draft_limit, model_->max_tokens()));
    }
    counts = FullDraftLengths(whole, step.max_rows);
  }

  std::vector<Draft> drafts(spans.size());
  try {
    drafts = model_->Propose(spans, counts);
  } catch (const std::exception& error) {
    Report(model_->name(), error);
  }
  for (int i = 0; i < Count(spans); ++i) {
    const Draft& draft = spans[i]->proposals.back() = Sanitize(std::move(drafts[i]), counts[i]);
    Consider(*spans[i], Count(lookups_), model_->Chances(*spans[i]->sequence, Count(draft.tokens)),
             offers[i]);
  }
}

// Makes a proposal the span's draft if it promises more tokens than `offer` does.
void Speculator::Consider(PlannedSpan& span, int source, std::vector<float> chances,
                          DraftOffer& offer) const {
  if (chances.empty()) return;
  const auto& grammar = span.sequence->grammar;
  if (grammar && !grammar->Allows(span.proposals[source].tokens.front())) return;
  const auto sum = [](const std::vector<float>& each) {
    return std::accumulate(each.begin(), each.end(), 0.0F);
  };
  if (!offer.chances.empty() && sum(chances) <= sum(offer.chances)) return;
  span.chosen = source;
  offer.chances = std::move(chances);
}

// Within the limit and the vocabulary, whatever the drafter did.
Draft Speculator::Sanitize(Draft draft, int limit) const {
  const auto unknown = std::ranges::find_if(draft.tokens, [this](TokenId token) {
    return ToIndex(token) < 0 || ToIndex(token) >= vocab_size_;
  });
  draft.tokens.resize(std::min<std::ptrdiff_t>(unknown - draft.tokens.begin(), limit));
  return draft;
}

void Speculator::Report(std::string_view drafter, const std::exception& error) {
  if (dynamic_cast<const Interrupted*>(&error) != nullptr) return;
  Log(std::exchange(warned_, true) ? LogLevel::kDebug : LogLevel::kWarning,
      fmt::format("The {} drafter failed, which costs speed and changes no reply: {}", drafter,
                  error.what()));
}

void Speculator::Learn(const PlannedSpan& span) {
  Sequence& sequence = *span.sequence;
  const auto committed = sequence.reply.tokens().subspan(span.committed_end());
  if (model_ && !span.proposals.empty()) model_->Learn(sequence, span.proposals.back(), committed);
  const bool ended = sequence.reply.finish() && sequence.max_drafts > 0;
  for (int i = 0; i < Count(lookups_); ++i) {
    if (!span.proposals.empty()) {
      lookups_[i].record.Learn(sequence.lookup_acceptance[i], span.proposals[i], committed);
    }
    try {
      if (ended) lookups_[i].drafter->Remember(QueryFor(sequence, 1));
    } catch (const std::exception& error) {
      Report(lookups_[i].drafter->name(), error);
    }
  }
}

std::string_view Speculator::MethodOf(const PlannedSpan& span) const {
  return span.chosen < Count(lookups_) ? lookups_[span.chosen].drafter->name() : model_->name();
}

}  // namespace lockstep
