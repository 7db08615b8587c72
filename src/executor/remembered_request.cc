#include "executor/remembered_request.h"

#include <algorithm>
#include <utility>

#include "base/check.h"

namespace lockstep {

RememberedRequest::RememberedRequest(AdmittedRequest admitted)
    : tokens_(std::move(admitted.tokens)),
      tables_(std::move(admitted.tables)),
      rules_(admitted.options.sampling, std::span(tokens_).first(admitted.prompt_length),
             admitted.options.ban),
      logprobs_(admitted.options.logprobs),
      prompt_logprobs_(admitted.options.prompt_logprobs),
      logprobs_mode_(admitted.options.logprobs_mode),
      scored_tokens_(std::move(admitted.options.scored_tokens)) {
  for (const TokenId token : std::span(tokens_).subspan(admitted.prompt_length)) {
    rules_.Commit(token);
  }
}

void RememberedRequest::Apply(const RequestUpdate& update) {
  neural_draft_.clear();
  for (const TokenId token : update.committed) {
    tokens_.push_back(token);
    rules_.Commit(token);
  }
  for (const auto& [group, index, block] : update.changes) {
    BlockTable& table = tables_.at(group);
    if (index == Count(table)) table.emplace_back();
    table.at(index) = block;
    if (group == 0) blocks_read_by_drafter_ = std::min(blocks_read_by_drafter_, index);
  }
  for (BlockTable& table : tables_) {
    CHECK(update.blocks <= Count(table), "a table of {} blocks was to have {}", table.size(),
          update.blocks);
    table.resize(update.blocks);
  }
}

DraftEntry RememberedRequest::ToDraftEntry(const DraftRequest& asked) {
  return {.request = asked.request,
          .tokens = tokens_,
          .count = std::clamp(LongestDraft(), 1, asked.count),
          .tables = tables_,
          .state = asked.state,
          .rules = &rules_,
          .mask = asked.mask,
          .blocks_read = &blocks_read_by_drafter_};
}

BatchEntry RememberedRequest::ToBatchEntry(const StepSpan& span) const {
  const int end = span.start + span.committed_rows;
  CHECK(end <= Count(tokens_), "a span ends at {} of {} tokens", end, tokens_.size());
  const std::span<const TokenId> draft = DraftOf(span);
  BatchEntry entry{.request = span.request,
                   .start = span.start,
                   .drafts = Count(draft),
                   .state = span.state,
                   .first_sampled_row = std::min(span.first_sampled, end) - span.start,
                   .earlier_tokens = std::span(tokens_).first(span.start)};
  entry.tokens.reserve(span.committed_rows + draft.size());
  entry.tokens.insert(entry.tokens.end(), tokens_.begin() + span.start, tokens_.begin() + end);
  entry.tokens.insert(entry.tokens.end(), draft.begin(), draft.end());
  entry.samples = Specs(span, span.masks);
  return entry;
}

std::vector<SampleSpec> RememberedRequest::Specs(const StepSpan& span,
                                                 const RowMasks& masks) const {
  const int end = span.start + span.committed_rows;
  std::vector<SampleSpec> specs;
  if (end == Count(tokens_)) specs = rules_.Specs(DraftOf(span), masks);
  for (SampleSpec& spec : specs) {
    spec.top_logprobs = logprobs_;
    spec.logprobs_mode = logprobs_mode_;
    spec.scored_tokens = scored_tokens_;
  }
  // Before those come the rows that score a token of the prompt.
  const int scored = std::min(end, Count(tokens_) - 1) - span.first_sampled;
  if (scored <= 0) return specs;
  specs.insert(specs.begin(), scored, {.top_logprobs = prompt_logprobs_});
  for (int i = 0; i < scored; ++i) specs[i].given = tokens_[span.first_sampled + i + 1];
  return specs;
}

// Each row has a copy of the request's lists, which may name the whole vocabulary.
int RememberedRequest::LongestDraft() const {
  constexpr int kListedTokensPerDraft = 1 << 18;
  return kListedTokensPerDraft / (rules_.ListedTokens() + 1);
}

std::span<const TokenId> RememberedRequest::DraftOf(const StepSpan& span) const {
  const std::span<const TokenId> draft =
      span.neural_rows > 0
          ? std::span(neural_draft_).first(std::min(span.neural_rows, Count(neural_draft_)))
          : std::span(span.draft);
  return draft.first(std::min(Count(draft), LongestDraft()));
}

}  // namespace lockstep
