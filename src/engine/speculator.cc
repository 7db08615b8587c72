#include "engine/speculator.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "base/log.h"
#include "draft/draft_length.h"
#include "draft/ngram_drafter.h"

namespace lockstep {

std::unique_ptr<Drafter> CreateDrafter(const SpeculativeConfig& config) {
  if (!config.enabled()) return nullptr;
  return std::make_unique<NgramDrafter>(config.prompt_lookup_min, config.prompt_lookup_max);
}

Speculator::Speculator(std::unique_ptr<Drafter> drafter, bool adaptive, int vocab_size)
    : drafter_(std::move(drafter)), adaptive_(adaptive), vocab_size_(vocab_size) {}

void Speculator::Plan(std::span<PlannedSpan* const> spans, const StepCost& cost, int max_rows) {
  if (!drafter_ || max_rows == 0) return;
  StepWork base;
  std::vector<PlannedSpan*> asking;
  std::vector<DraftQuery> queries;
  for (PlannedSpan* span : spans) {
    const Sequence& sequence = *span->sequence;
    base.Add(span->start, 1, 1);
    // A step commits one token more than it accepts. A request's max_tokens lies within
    // max_model_len, so this keeps to both.
    const int room = sequence.reply.max_tokens() - sequence.reply.output_length() - 1;
    const int limit = std::min(sequence.max_drafts, room);
    if (limit == 0) continue;
    asking.push_back(span);
    queries.push_back({sequence.id, sequence.reply.tokens(), limit});
  }
  if (queries.empty()) return;

  std::vector<Draft> drafts = Propose(queries);
  std::vector<DraftOffer> offers;
  for (int i = 0; i < Count(asking); ++i) {
    asking[i]->draft = std::move(drafts[i]);
    offers.push_back({asking[i]->committed_end(), Chances(*asking[i])});
  }
  const std::vector<int> lengths = adaptive_ ? ChooseDraftLengths(offers, base, cost, max_rows)
                                             : FullDraftLengths(offers, max_rows);
  for (int i = 0; i < Count(asking); ++i) asking[i]->draft_rows = lengths[i];
}

// One draft for each query, within its limit and the vocabulary, whatever the drafter does.
std::vector<Draft> Speculator::Propose(std::span<const DraftQuery> queries) {
  constexpr int kMaxEvidence = 1 << 20;
  std::vector<Draft> drafts;
  try {
    drafts = drafter_->Propose(queries);
  } catch (const std::exception& error) {
    Log(std::exchange(warned_, true) ? LogLevel::kDebug : LogLevel::kWarning,
        fmt::format("The drafter failed, which costs speed and changes no reply: {}",
                    error.what()));
  }
  drafts.resize(queries.size());
  for (int i = 0; i < Count(drafts); ++i) {
    std::vector<TokenId>& tokens = drafts[i].tokens;
    const auto unknown = std::ranges::find_if(tokens, [this](TokenId token) {
      return ToIndex(token) < 0 || ToIndex(token) >= vocab_size_;
    });
    tokens.resize(std::min<std::ptrdiff_t>(unknown - tokens.begin(), queries[i].limit));
    drafts[i].evidence = std::clamp(drafts[i].evidence, 0, kMaxEvidence);
  }
  return drafts;
}

float Speculator::OverallRate(int evidence) const {
  return overall_.Estimate(evidence, AcceptanceRates::Prior(evidence));
}

std::vector<float> Speculator::Chances(const PlannedSpan& span) const {
  std::vector<float> chances;
  float chance = 1;
  for (int i = 0; i < Count(span.draft.tokens); ++i) {
    const int evidence = span.draft.evidence + i;
    chance *= span.sequence->acceptance.Estimate(evidence, OverallRate(evidence));
    chances.push_back(chance);
  }
  return chances;
}

void Speculator::Learn(const PlannedSpan& span) {
  const auto committed = span.sequence->reply.tokens().subspan(span.committed_end());
  for (int i = 0; i < std::min(Count(committed), Count(span.draft.tokens)); ++i) {
    const bool right = committed[i] == span.draft.tokens[i];
    const int evidence = span.draft.evidence + i;
    span.sequence->acceptance.Record(evidence, OverallRate(evidence), right);
    overall_.Record(evidence, AcceptanceRates::Prior(evidence), right);
  }
}

}  // namespace lockstep
