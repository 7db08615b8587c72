#include "executor/drafting/draft_sampler.h"

#include <algorithm>
#include <array>
#include <utility>

namespace lockstep {

DraftSampler::DraftSampler(Ops& ops, const DraftHead& head, int vocab_size, LogitsObserver observer)
    : ops_(ops),
      head_(head),
      vocab_size_(vocab_size),
      observer_(std::move(observer)),
      absent_(ops.Allocate(vocab_size)) {
  ops.Upload(std::vector(vocab_size, kAbsentLogit), {absent_.get(), 1, vocab_size, vocab_size});
}

std::int64_t DraftSampler::ScratchWidth(const DraftHead& head, int vocab_size) {
  const int outputs = head.weight->outputs();
  return Scratch::Width(head.weight->inputs()) + Scratch::Width(std::max(outputs, vocab_size)) +
         (head.target_ids.empty() ? 0 : Scratch::Width(outputs)) +
         (head.transitions ? head.transitions->ScratchWidth() : 0);
}

DraftScores DraftSampler::Score(Matrix results, Scratch scratch) {
  const int rows = results.rows;
  if (head_.norm) {
    const Matrix normed = scratch.Take(rows, results.cols);
    Normalize(ops_, *head_.norm, results, normed);
    results = normed;
  }
  const int outputs = head_.weight->outputs();
  const bool mapped = !head_.target_ids.empty();
  const Matrix logits = scratch.Take(rows, std::max(outputs, vocab_size_));
  const Matrix own = mapped ? scratch.Take(rows, outputs) : logits.Cols(0, outputs);
  Project(ops_, *head_.weight, results, own);
  return {results, own, logits.Cols(0, vocab_size_), scratch};
}

// Returns the head's confidence in each job's next draft, if it has any.
std::vector<float> DraftSampler::ApplyTransitions(const DraftScores& scores,
                                                  std::span<const DraftJob> jobs) {
  if (!head_.transitions) return {};
  std::vector<TokenId> previous;
  for (const DraftJob& job : jobs)
    previous.push_back(job.TokenAt(job.anchor() + Count(job.drafts)));
  return head_.transitions->Correct(ops_, scores.states, previous, scores.rest, scores.own);
}

Matrix DraftSampler::InTargetVocabulary(const DraftScores& scores) {
  const Matrix logits = scores.logits;
  const bool mapped = !head_.target_ids.empty();
  const int written = mapped ? 0 : scores.own.cols;
  if (const int rest = vocab_size_ - written; rest > 0) {
    ops_.Copy({.data = absent_.get(), .rows = logits.rows, .cols = rest},
              logits.Cols(written, rest));
  }
  if (mapped) ops_.ScatterColumns(scores.own, head_.target_ids, logits);
  return logits;
}

void DraftSampler::Extend(const DraftScores& scores, std::span<DraftJob> jobs) {
  ApplyTransitions(scores, jobs);
  const Matrix logits = InTargetVocabulary(scores);
  if (observer_) Observe(logits);
  specs_.clear();
  for (const DraftJob& job : jobs) {
    const std::array masks{job.drafts.empty() ? job.entry->mask : nullptr};
    specs_.push_back(std::move(job.rules.Specs({}, masks).front()));
  }
  samples_.assign(jobs.size(), Sample{});
  ops_.SampleRows(logits, specs_, samples_);

  for (int i = 0; i < Count(jobs); ++i) {
    DraftJob& job = jobs[i];
    // A draft that has ended keeps its row of the batch, with any token.
    const bool failed = samples_[i].status != SampleStatus::kOk;
    if (failed) job.sound = std::min(job.sound, Count(job.drafts));
    job.drafts.push_back(failed ? TokenId{0} : samples_[i].token);
    job.rules.Commit(job.drafts.back());
  }
}

void DraftSampler::Observe(Matrix logits) {
  std::vector<float> values(logits.cols);
  for (int row = 0; row < logits.rows; ++row) {
    ops_.Download(logits.Rows(row, 1), values);
    observer_(values);
  }
}

}  // namespace lockstep
