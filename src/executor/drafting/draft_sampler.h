#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "draft/neural/neural_drafter.h"
#include "executor/drafting/draft_job.h"
#include "executor/executor_options.h"
#include "ops/ops.h"

namespace lockstep {

// What a head has made of a network's results, with a row for each.
struct DraftScores {
  Matrix states;  // What the output matrix read.
  Matrix own;     // Its outputs. They may lie within `logits`.
  Matrix logits;  // Room for the target's vocabulary.
  Scratch rest;

  DraftScores Rows(int first, int count) const {
    return {states.Rows(first, count), own.Rows(first, count), logits.Rows(first, count), rest};
  }
};

// Chooses drafts as the target chooses tokens: from a row of the target's vocabulary, with the
// request's options and noise. Where the two rows are alike, so is the choice.
class DraftSampler {
 public:
  // `ops` and `head` must outlive this.
  DraftSampler(Ops& ops, const DraftHead& head, int vocab_size, LogitsObserver observer);

  // The floats of scratch that Score and Extend take for each row, at most.
  static std::int64_t ScratchWidth(const DraftHead& head, int vocab_size);

  // The result lies in `scratch`. Tokens beyond a lone job's reach count as if the head lacked
  // them.
  DraftScores Score(Matrix results, std::span<const DraftJob> jobs, Scratch scratch);

  // Appends a token to each job's drafts, from its row of `scores`, which it overwrites. Tokens
  // that the head lacks are never chosen while any other is allowed. If the jobs have a stopper, it
  // rates the tokens, and ends the drafts that should not go on.
  void Extend(const DraftScores& scores, std::span<DraftJob> jobs);

 private:
  std::vector<float> ApplyTransitions(const DraftScores& scores, std::span<const DraftJob> jobs);
  Matrix InTargetVocabulary(const DraftScores& scores);
  void MarkAbsent(Matrix logits);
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
