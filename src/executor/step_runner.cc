#include "executor/step_runner.h"

#include <algorithm>
#include <exception>
#include <optional>
#include <utility>
#include <vector>

#include "base/check.h"
#include "base/float_mode.h"
#include "base/rank_fault.h"
#include "draft/drafter.h"

namespace lockstep {

StepRunner::StepRunner(Runner& runner, Clock clock, StageListener on_stage)
    : runner_(&runner), clock_(std::move(clock)), on_stage_(std::move(on_stage)) {}

StepResult StepRunner::Run(Step& step, const std::function<LateMasks()>& await_masks) {
  const StandardFloatMode float_mode;  // Penalties are worked out on this thread.
  if (!step.replays.empty()) {
    Enter(StepStage::kReplay);
    runner_->Replay(step.replays);
  }
  Enter(StepStage::kRun);
  Remember(step);

  StepResult result;
  if (!step.drafts.empty()) Draft(step, result);
  if (!step.spans.empty()) result.samples = RunModel(step, await_masks);
  return result;
}

void StepRunner::Enter(StepStage stage) {
  stage_ = stage;
  if (on_stage_) on_stage_(stage);
}

void StepRunner::Remember(Step& step) {
  if (step.release_all) requests_.clear();
  for (const RequestId id : step.released) requests_.erase(id);
  for (AdmittedRequest& admitted : step.admitted) {
    const RequestId id = admitted.request;
    const bool added = requests_.emplace(id, std::move(admitted)).second;
    if (!added) throw Error("Request {} was admitted twice.", ToIndex(id));
  }
  for (const RequestUpdate& update : step.updates) requests_.at(update.request).Apply(update);
}

void StepRunner::Draft(const Step& step, StepResult& result) {
  std::vector<DraftEntry> entries;
  std::vector<int> positions;
  entries.reserve(step.drafts.size());
  positions.reserve(step.drafts.size());
  for (const DraftRequest& asked : step.drafts) {
    entries.push_back(requests_.at(asked.request).ToDraftEntry(asked));
    positions.push_back(Count(entries.back().tokens));
  }
  std::optional<DraftStopper> stopper;
  if (step.draft_prices) stopper.emplace(*step.draft_prices, positions);
  for (int i = 0; i < Count(entries); ++i) {
    entries[i].stopper = stopper ? &*stopper : nullptr;
    entries[i].index = i;
  }

  Enter(StepStage::kDraft);
  const Seconds began = clock_();
  try {
    result.drafts = runner_->Draft(entries);
  } catch (const RankFault&) {
    throw;
  } catch (const std::exception& error) {
    result.draft_error = error.what();
    for (auto& [id, request] : requests_) request.ForgetDrafterProgress();
  }
  result.drafting_time = clock_() - began;
  Enter(StepStage::kRun);

  result.drafts.resize(entries.size());
  for (int i = 0; i < Count(entries); ++i) {
    std::vector<TokenId>& draft = result.drafts[i];
    CutDraft(draft, entries[i].count, runner_->info().vocab_size);
    int verified = Count(draft);
    if (stopper) {
      verified =
          std::min(verified, result.ratings.emplace_back(stopper->rating(i)).worth_verifying);
    }
    requests_.at(entries[i].request).set_neural_draft(std::span(draft).first(verified));
  }
}

BatchResult StepRunner::RunModel(Step& step, const std::function<LateMasks()>& await_masks) {
  batch_.stale = std::move(step.stale);
  batch_.entries.clear();
  batch_.complete_specs = nullptr;
  batch_.entries.reserve(step.spans.size());
  for (const StepSpan& span : step.spans) {
    RememberedRequest& request = requests_.at(span.request);
    request.SwapTables(batch_.entries.emplace_back(request.ToBatchEntry(span)));
  }
  std::optional<LateMasks> late;
  if (step.masks_follow) {
    batch_.complete_specs = [&](std::span<SampleSpec> specs) {
      if (!late) late = await_masks();
      ApplyMasks(step, *late, specs);
    };
  }

  BatchResult samples = runner_->Run(batch_);
  CHECK(late.has_value() == step.masks_follow, "the runner sampled without its masks");
  for (int i = 0; i < Count(batch_.entries); ++i) {
    BatchEntry& entry = batch_.entries[i];
    requests_.at(entry.request).SwapTables(entry);
    if (!late || late->spans[i].empty()) continue;
    const int unmasked_rows = std::max(0, 1 + entry.drafts - Count(late->spans[i]));
    samples[i].resize(Count(samples[i]) - unmasked_rows);
  }
  return samples;
}

void StepRunner::ApplyMasks(const Step& step, const LateMasks& masks,
                            std::span<SampleSpec> specs) const {
  CHECK(masks.spans.size() == step.spans.size(), "masks for {} of {} spans", masks.spans.size(),
        step.spans.size());
  for (int i = 0; i < Count(step.spans); ++i) {
    const BatchEntry& entry = batch_.entries[i];
    if (!masks.spans[i].empty()) {
      RowMasks padded = masks.spans[i];
      padded.resize(1 + entry.drafts);  // The samples of rows without a mask are dropped.
      std::vector<SampleSpec> masked = requests_.at(entry.request).Specs(step.spans[i], padded);
      std::ranges::move(masked, specs.begin());
    }
    specs = specs.subspan(entry.samples.size());
  }
}

}  // namespace lockstep
