#include "executor/drafting/draft_sampler.h"

#include <algorithm>
#include <array>
#include <utility>

#include "executor/drafting/confidence.h"

namespace lockstep {
namespace {

void StopUnsureDrafts(const DraftStopper& stopper, std::span<DraftJob> jobs) {
  std::vector<int> growing;
  for (const DraftJob& job : jobs) {
    if (job.growing()) growing.push_back(job.entry->index);
  }
  const std::vector<int> extended = stopper.WorthExtending(growing);
  auto next = extended.begin();
  for (DraftJob& job : jobs) {
    if (next != extended.end() && *next == job.entry->index) {
      ++next;
    } else {
      job.sound = std::min(job.sound, Count(job.drafts));
    }
  }
}

}  // namespace

DraftSampler::DraftSampler(Ops& ops, const DraftHead& head, int vocab_size, LogitsObserver observer)
    : ops_(ops),
      head_(head),
      vocab_size_(vocab_size),
      observer_(std::move(observer)),
      absent_(ops.Allocate(vocab_size)) {
  ops.Upload(std::vector(vocab_size, kAbsentLogit), {absent_.get(), 1, vocab_size, vocab_size});
}

std::int64_t DraftSampler::ScratchWidth(const DraftHead& head, int vocab_size) {
  const int outputs = head.weight.outputs();
  return Scratch::Width(head.weight.inputs()) + Scratch::Width(std::max(outputs, vocab_size)) +
         (head.target_ids.empty() ? 0 : Scratch::Width(outputs)) +
         (head.mixture ? head.mixture->ScratchWidth() : 0) +
         (head.transitions ? head.transitions->ScratchWidth() : 0);
}

DraftScores DraftSampler::Score(Matrix results, std::span<const DraftJob> jobs, Scratch scratch) {
  const int rows = results.rows;
  results = results.Cols(head_.first_column, results.cols - head_.first_column);
  if (head_.mixture) {
    const Matrix mixed = scratch.Take(rows, head_.weight.inputs());
    head_.mixture->Read(ops_, results, scratch, mixed, {});
    results = mixed;
  }
  if (head_.norm) {
    const Matrix normed = scratch.Take(rows, results.cols);
    Normalize(ops_, *head_.norm, results, normed);
    results = normed;
  }
  const int outputs = head_.weight.outputs();
  const bool mapped = !head_.target_ids.empty();
  const Matrix logits = scratch.Take(rows, std::max(outputs, vocab_size_));
  const Matrix own = mapped ? scratch.Take(rows, outputs) : logits.Cols(0, outputs);
  // A reach that came from one request's text would show in the drafts of the others.
  const int reach = jobs.size() == 1 ? jobs.front().reach : outputs;
  const IndexRange left_out = head_.weight.Project(ops_, results, reach, own);
  head_.transform.Apply(ops_, own);
  MarkAbsent(own.Cols(left_out.first, left_out.count));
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
  if (written < vocab_size_) MarkAbsent(logits.Cols(written, vocab_size_ - written));
  if (mapped) ops_.ScatterColumns(scores.own, head_.target_ids, logits);
  return logits;
}

void DraftSampler::MarkAbsent(Matrix logits) {
  if (logits.cols == 0) return;
  ops_.Copy({.data = absent_.get(), .rows = logits.rows, .cols = logits.cols}, logits);
}

void DraftSampler::Extend(const DraftScores& scores, std::span<DraftJob> jobs) {
  DraftStopper* const stopper = jobs.front().entry->stopper;
  const std::vector<float> confidences = ApplyTransitions(scores, jobs);
  const Matrix logits = InTargetVocabulary(scores);
  if (observer_) Observe(logits);
  specs_.clear();
  for (const DraftJob& job : jobs) {
    const std::array masks{job.drafts.empty() ? job.entry->mask : nullptr};
    specs_.push_back(std::move(job.rules.Specs({}, masks).front()));
    if (stopper != nullptr) AskForRivals(specs_.back());
  }
  samples_.assign(jobs.size(), Sample{});
  ops_.SampleRows(logits, specs_, samples_);

  for (int i = 0; i < Count(jobs); ++i) {
    DraftJob& job = jobs[i];
    // A draft that has ended keeps its row of the batch, with any token.
    const bool failed = samples_[i].status != SampleStatus::kOk;
    if (failed) job.sound = std::min(job.sound, Count(job.drafts));
    if (stopper != nullptr && job.growing()) {
      const float margin = ConfidenceOf(specs_[i], samples_[i]);
      stopper->Rate(job.entry->index,
                    confidences.empty() ? margin : JoinConfidences(margin, confidences[i]));
    }
    job.drafts.push_back(failed ? TokenId{0} : samples_[i].token);
    job.rules.Commit(job.drafts.back());
  }
  if (stopper != nullptr) StopUnsureDrafts(*stopper, jobs);
}

void DraftSampler::Observe(Matrix logits) {
  std::vector<float> values(logits.cols);
  for (int row = 0; row < logits.rows; ++row) {
    ops_.Download(logits.Rows(row, 1), values);
    observer_(values);
  }
}

}  // namespace lockstep
