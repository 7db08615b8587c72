#pragma once

#include <optional>
#include <span>
#include <vector>

#include "executor/runner.h"
#include "executor/step.h"

namespace lockstep {

// The executor's copy of a running request, from which it works out what a step leaves unsaid. It
// changes only by what the engine has committed, so it has nothing to roll back.
class RememberedRequest {
 public:
  explicit RememberedRequest(AdmittedRequest admitted);

  void Apply(const RequestUpdate& update);

  // The entry borrows from this request, until the next Apply.
  DraftEntry ToDraftEntry(const DraftRequest& asked);

  // The drafter has failed, and must read the request again.
  void ForgetDrafterProgress() { blocks_read_by_drafter_ = 0; }

  // Keeps the drafter's answer for this step's span.
  void set_neural_draft(std::span<const TokenId> draft) {
    neural_draft_.assign(draft.begin(), draft.end());
  }

  // Returns the entry for `span`, without its tables.
  BatchEntry ToBatchEntry(const StepSpan& span) const;

  // Returns the specs of the span's sampled rows. With a grammar, `masks` covers them all.
  std::vector<SampleSpec> Specs(const StepSpan& span, const RowMasks& masks) const;

  // Lends the tables to an entry, or takes them back. A copy would cost each step the length of the
  // context.
  void SwapTables(BatchEntry& entry) { tables_.swap(entry.tables); }

 private:
  int LongestDraft() const;
  std::span<const TokenId> DraftOf(const StepSpan& span) const;

  std::vector<TokenId> tokens_;
  std::vector<BlockTable> tables_;
  SamplingRules rules_;
  std::optional<int> logprobs_;
  std::optional<int> prompt_logprobs_;
  LogprobsMode logprobs_mode_;
  std::vector<TokenId> scored_tokens_;
  std::vector<TokenId> neural_draft_;
  int blocks_read_by_drafter_ = 0;
};

}  // namespace lockstep
