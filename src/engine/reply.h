#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/ids.h"
#include "engine/engine_options.h"
#include "engine/request.h"
#include "engine/stop_strings.h"
#include "sampling/sampling_rules.h"
#include "text/detokenizer.h"

namespace lockstep {

// All of a request that the promise covers: its tokens, their scores, their text and their end.
//
// It changes one committed token at a time, and cannot tell how they were grouped into steps. It
// knows nothing of caches, so whatever happens to those, a request can go on from here.
class Reply {
 public:
  // `request` is valid. Borrows the vocabulary.
  Reply(const Request& request, const Vocabulary& vocabulary, const EngineOptions& options);

  std::span<const TokenId> tokens() const { return tokens_; }  // The prompt, then the output.
  std::span<const TokenId> output() const { return tokens().subspan(prompt_length_); }
  const SamplingRules& rules() const { return rules_; }
  int prompt_length() const { return prompt_length_; }
  int output_length() const { return Count(tokens_) - prompt_length_; }
  int max_tokens() const { return stopping_.max_tokens; }
  const std::optional<Finish>& finish() const { return finish_; }

  // The first position whose logits it needs: the last, unless the prompt is still to be scored.
  int first_wanted_row() const;

  // What to sample from the rows first_wanted_row() up to `end`, and from those of `drafts`, which
  // can only follow the last token. `masks` are as for SamplingRules::Specs.
  std::vector<SampleSpec> Specs(int end, std::span<const TokenId> drafts,
                                std::span<const std::shared_ptr<const TokenMask>> masks) const;

  // Takes the sample of first_wanted_row(). `drafted` is only recorded.
  void Commit(Sample sample, bool drafted);

  // Ends it for a reason from outside.
  void End(Finish finish);

  // What is new since the last call, less the usage; nothing until there is a token or an end.
  std::optional<Update> TakeUpdate();

 private:
  std::optional<Finish> StopAt(TokenId token) const;

  std::vector<TokenId> tokens_;
  int prompt_length_;
  StopOptions stopping_;  // With the stop tokens sorted.
  std::vector<TokenId> eos_tokens_;
  std::optional<int> logprobs_;
  std::optional<int> prompt_logprobs_;
  LogprobsMode logprobs_mode_;
  int scored_ = 0;  // Rows of the prompt.

  SamplingRules rules_;
  Detokenizer detokenizer_;
  StopStrings stop_strings_;
  Update update_;
  std::optional<Finish> finish_;
};

}  // namespace lockstep
