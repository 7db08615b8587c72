#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/ids.h"
#include "engine/engine_options.h"
#include "engine/repetition.h"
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
  const RowOptions& row_options() const { return row_options_; }
  int prompt_length() const { return prompt_length_; }
  int output_length() const { return Count(tokens_) - prompt_length_; }
  int max_tokens() const { return stopping_.max_tokens; }
  const std::optional<Finish>& finish() const { return finish_; }

  // The first position whose logits the reply needs: the last, unless the prompt is yet to be
  // scored.
  int first_wanted_row() const;

  // Takes the sample of first_wanted_row(). `drafted` is only recorded.
  void Commit(Sample sample, bool drafted);

  // Ends it for a reason from outside.
  void End(Finish finish);

  // Returns what is new since the last call, without the usage, or nothing until there is a token
  // or an end. Text that no stop string has to be found in is made here, while the device is busy.
  std::optional<Update> TakeUpdate();

 private:
  std::optional<Finish> StopAt(TokenId token) const;
  void DetokenizeUpTo(int end);

  std::vector<TokenId> tokens_;
  int prompt_length_;
  StopOptions stopping_;  // With the stop tokens sorted.
  std::vector<TokenId> eos_tokens_;
  RowOptions row_options_;
  int scored_ = 0;  // Rows of the prompt.

  int detokenized_;  // The tokens from this position on are not text yet.
  Detokenizer detokenizer_;
  StopStrings stop_strings_;
  RepetitionDetector repetition_;
  Update update_;
  std::optional<Finish> finish_;
};

}  // namespace lockstep
