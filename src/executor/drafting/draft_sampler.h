#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "draft/neural/neural_drafter.h"
#include "executor/drafting/draft_job.h"
#include "executor/executor_options.h"
#include "ops/ops.h"

namespace lockstep {

// Chooses drafts as the target chooses tokens: from a row of the target's vocabulary, with the
// request's options and noise. Where the two rows are alike, so is the choice.
class DraftSampler {
 public:
  // `ops` and `head` must outlive this.
  DraftSampler(Ops& ops, const DraftHead& head, int vocab_size, LogitsObserver observer);

  // The floats of scratch that Logits takes for each row, at most.
  static std::int64_t ScratchWidth(const DraftHead& head, int vocab_size);

  // [rows, the target's vocabulary], in `scratch`. Tokens that the head lacks are never chosen
  // while any other is allowed.
  Matrix Logits(Matrix results, Scratch scratch);

  // Appends a token to each job's drafts, from its row of `logits`, which it overwrites.
  void Extend(Matrix logits, std::span<DraftJob> jobs);

 private:
  void Observe(Matrix logits);

  Ops& ops_;
  const DraftHead& head_;
  int vocab_size_;
  LogitsObserver observer_;
  Buffer absent_;  // A row in which every token has the logit of one that the head lacks.
  std::vector<SampleSpec> specs_;
  std::vector<Sample> samples_;
};

}  // namespace lockstep
