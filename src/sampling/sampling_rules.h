#pragma once

#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "ops/sample.h"
#include "sampling/sampling_options.h"

namespace lockstep {

// Tokens that may not come before the output has `min_tokens`.
struct EarlyStopBan {
  int min_tokens = 0;
  std::vector<TokenId> tokens;
};

// All that decides how a request's rows are sampled and scored, beside its tokens and its grammar.
struct RowOptions {
  SamplingOptions sampling;
  EarlyStopBan ban;
  // If set, tokens of the output or the prompt are scored, with this many of the best alternatives.
  std::optional<int> logprobs;
  std::optional<int> prompt_logprobs;
  LogprobsMode logprobs_mode = LogprobsMode::kRawLogprobs;
  std::vector<TokenId> scored_tokens;  // As in SampleSpec, for the rows of the output.
};

// Folds a request's options and history into the SampleSpec of each row. It learns only of
// committed tokens, and so has nothing to roll back.
class SamplingRules {
 public:
  // `options` are valid.
  SamplingRules(const SamplingOptions& options, std::span<const TokenId> prompt,
                const EarlyStopBan& ban);

  void Commit(TokenId token) { Record(token, history_); }

  // The spec for the next token and for the one after each draft: what it would have been, had the
  // drafts before it been committed.
  // With a grammar, `masks` has at least one for each spec.
  std::vector<SampleSpec> Specs(std::span<const TokenId> drafts,
                                std::span<const std::shared_ptr<const TokenMask>> masks = {}) const;

  // About how many tokens the lists of one spec hold, at most.
  int ListedTokens() const;

 private:
  // As much of the past as the options look at.
  struct History {
    int output_length = 0;
    std::vector<TokenId> seen;                    // Of the prompt and the output, ascending.
    std::vector<std::pair<TokenId, int>> counts;  // Of the output, ascending.
    std::vector<TokenId> recent;                  // The end of the output.
  };

  void Record(TokenId token, History& history) const;
  void ApplyHistory(const History& history, std::shared_ptr<const TokenMask> mask,
                    SampleSpec& spec) const;

  SampleSpec fixed_;  // What is the same for every row; its position is the prompt's length.
  float frequency_penalty_ = 0;
  float presence_penalty_ = 0;
  std::vector<std::vector<TokenId>> bad_words_;
  int longest_bad_word_ = 0;
  EarlyStopBan ban_;
  History history_;
};

}  // namespace lockstep
