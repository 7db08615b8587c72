#include "engine/engine_core.h"

#include <algorithm>
#include <new>
#include <string>

#include "base/check.h"
#include "base/error.h"
#include "base/log.h"
#include "engine/grammar_stage.h"

namespace lockstep {
namespace {

// How many tokens the cache may keep after the commit: the span's committed rows, and its accepted
// drafts. The newest token's row is yet to be computed, or was fed a rejected draft.
int KeptLength(const PlannedSpan& span) {
  const int newest = Count(span.sequence->reply.tokens()) - 1;
  return span.draft_rows == 0 ? span.committed_end() : newest;
}

// "start+rows+drafts" for each span: no user's text.
std::string ShapeOf(const StepPlan& plan) {
  std::string shape;
  for (const PlannedSpan& span : plan) {
    shape += fmt::format(" {}+{}+{}", span.start, span.committed_rows, span.draft_rows);
  }
  return shape;
}

std::optional<NeuralDraftPolicy> PolicyFor(const ExecutorInfo& info, const EngineOptions& options,
                                           const Clock& clock) {
  if (!info.drafter) return std::nullopt;
  return NeuralDraftPolicy(*info.drafter, info.hidden_rows, options.fixed_costs, clock);
}

}  // namespace

EngineCore::EngineCore(Executor& executor, const Vocabulary& vocabulary, EngineOptions options,
                       EngineServices services)
    : executor_(&executor),
      vocabulary_(&vocabulary),
      options_(std::move(options)),
      clock_(std::move(services.clock)),
      background_(std::move(services.background)),
      publisher_(std::move(services.observer), clock_),
      cache_(executor.info().cache, options_.enable_prefix_caching),
      cost_(options_.fixed_costs
                ? StepCost::Fixed(options_.fixed_costs->step, options_.fixed_costs->row)
                : StepCost(StepCost::kFirstStep, executor.info().hidden_rows,
                           executor.info().experts)),
      speculator_(Lookups(std::move(services.lookups), executor.info().vocab_size),
                  PolicyFor(executor.info(), options_, clock_), cost_, options_),
      scheduler_(options_.scheduler, cache_, cost_, isolator_, publisher_.report()) {
  const ExecutorInfo& info = executor.info();
  CHECK(info.cache.blocks >= info.cache.BlocksFor(info.max_model_len),
        "{} blocks cannot hold a request of {} tokens", info.cache.blocks, info.max_model_len);
  if (options_.block_sample) cache_.MeasureAges(*options_.block_sample);
}

void EngineCore::Add(RequestId id, Request request, Listener listener, Seconds arrived) {
  const int most = options_.speculation.num_speculative_tokens;
  const int max_drafts = std::min(most, request.num_speculative_tokens.value_or(most));
  Sequence sequence{
      .id = id,
      .reply = Reply(request, *vocabulary_, options_),
      .listener = std::move(listener),
      .cache_namespace = NamespaceOf(request.cache_key),
      .media = std::move(request.prompt.media),
      .resumable = request.resumable,
      .client = request.cache_key.client,
      .group = request.group > 0 ? request.group : -ToIndex(id),
      .priority = request.priority,
      .drafting = {.max_tokens = max_drafts, .prediction = std::move(request.prediction)},
      .timeline = {.arrived = arrived}};
  if (request.grammar) {
    const int max_forced = options_.speculation.adaptive ? max_drafts : 0;
    sequence.grammar.emplace(std::move(request.grammar), max_forced, options_.mask_deadline,
                             request.cache_key.client, *background_);
  }
  const auto [entry, added] = sequences_.emplace(id, std::move(sequence));
  CHECK(added, "request {} is already live", ToIndex(id));
  try {
    if (entry->second.grammar) constrained_.push_back(&entry->second);
    scheduler_.Add(entry->second);
  } catch (const std::bad_alloc&) {
    std::erase(constrained_, &entry->second);
    sequences_.erase(entry);
    throw;
  }
  parked_.erase(id);
}

Finish EngineCore::Refuse(RequestId id, const std::exception& cause) {
  Finish finish{.reason = FinishReason::kError,
                .error = fmt::format("There was no memory for this request: {}", cause.what())};
  LogError("Request {} failed: {}", ToIndex(id), finish.error);
  publisher_.report().finished.push_back({.reason = finish.reason});
  Flush();
  return finish;
}

void EngineCore::Cancel(RequestId id) {
  if (!sequences_.contains(id)) return;
  cancelled_.push_back(id);
  Flush();
}

void EngineCore::CancelAll() {
  while (!idle()) Cancel(sequences_.begin()->first);
}

void EngineCore::Release(RequestId id, std::span<const FinishReason> unrun) {
  parked_.erase(id);
  cache_.Unpark(id);
  for (const FinishReason reason : unrun)
    publisher_.report().finished.push_back({.reason = reason});
  Flush();
}

void EngineCore::Step() {
  if (executor_->lost()) return AwaitExecutor();
  StepPlan plan = Plan();
  if (plan.empty()) {
    CHECK(scheduler_.idle() || std::ranges::any_of(constrained_, &Sequence::awaiting_mask),
          "no request can run");
    if (publisher_.pending()) Flush();
    AwaitAnyLateMask(constrained_, *background_);
    return;
  }

  BatchResult samples;
  try {
    samples = Execute(plan);
  } catch (const std::exception& error) {
    return Recover(plan, error);
  }
  DropUnmasked(plan, samples);
  for (int i = 0; i < Count(plan); ++i) Commit(plan[i], samples[i]);
  Trim(plan);
  for (const PlannedSpan& span : plan) {
    if (span.sequence->reply.finish()) Retire(*span.sequence);
    publisher_.Mark(*span.sequence);
  }
  unpublished_ = std::move(plan);
  if (!PublishingMayWait()) Flush();
}

// Whether the next step will be submitted at once, and does not depend on what listeners do. The
// end of a segment starts the next one, and a wait for a mask is time to spare.
bool EngineCore::PublishingMayWait() const {
  const auto ends_segment = [](const PlannedSpan& span) {
    return span.sequence->resumable && span.sequence->reply.finish();
  };
  return options_.async_scheduling && !scheduler_.idle() && cancelled_.empty() &&
         !AwaitsAnyMask(constrained_, MasksOverlap()) &&
         std::ranges::none_of(unpublished_, ends_segment);
}

bool EngineCore::MasksOverlap() const { return options_.async_scheduling && RowsAreCheap(cost_); }

StepPlan EngineCore::Plan() {
  AwaitMasks(constrained_, MasksOverlap(), *background_, options_.mask_deadline);
  StepPlan plan = scheduler_.PlanRunning();
  speculator_.Plan(plan, scheduler_.RowsForDrafts());
  scheduler_.CompletePlan(plan);
  for (const PlannedSpan& span : plan) {
    std::optional<Seconds>& first_scheduled = span.sequence->timeline.first_scheduled;
    if (!first_scheduled) first_scheduled = clock_();
  }
  return plan;
}

// Returns the samples of each span, whose `draft_rows` it cuts to those that were run.
BatchResult EngineCore::Execute(StepPlan& plan) {
  lockstep::Step step = writer_.Begin(plan, scheduler_.TakeStopped());
  step.draft_prices = speculator_.TakePrices();
  if (GrammarAwaitsNeuralDraft(plan)) RoundTrip(std::exchange(step, {}), plan);
  step.masks_follow = ExploreDrafts(plan) && MasksOverlap() && MasksCanFollow(plan, cost_);
  if (!step.masks_follow) CutToGrammars(plan, *background_, options_.mask_deadline);
  StepWriter::AddRun(plan, cache_, step);

  const Seconds began = clock_();
  StepResult result = RoundTrip(std::move(step), plan);
  CHECK(result.samples.size() == plan.size(), "{} results for {} spans", result.samples.size(),
        plan.size());
  for (int i = 0; i < Count(plan); ++i) {
    plan[i].draft_rows = std::min(plan[i].draft_rows, std::max(0, Count(result.samples[i]) - 1));
  }
  cost_.Observe(WorkOf(plan), clock_() - began - result.drafting_time);
  return std::move(result.samples);
}

// While the device is busy, the engine does all that the step does not depend on.
StepResult EngineCore::RoundTrip(lockstep::Step step, StepPlan& plan) {
  const bool runs_model = !step.spans.empty();
  const bool masks_follow = step.masks_follow;
  executor_->Submit(std::move(step));
  if (publisher_.pending()) Publish();
  if (runs_model && options_.async_scheduling) speculator_.PlanAhead(plan);
  if (masks_follow) {
    CutToGrammars(plan, *background_, options_.mask_deadline);
    executor_->SubmitMasks(StepWriter::MasksOf(plan));
  }
  StepResult result = executor_->Collect();
  writer_.OnReplayed();
  speculator_.TakeNeuralDrafts(plan, result);
  return result;
}

// Takes back the rows that were sampled without their mask. Recurrent state cannot go back, so it
// is recomputed.
void EngineCore::DropUnmasked(StepPlan& plan, BatchResult& samples) {
  for (int i = Count(plan) - 1; i >= 0; --i) {
    Sequence& sequence = *plan[i].sequence;
    if (!sequence.awaiting_mask) continue;
    if (sequence.cache.state()) {
      scheduler_.Preempt(sequence);
    } else {
      cache_.Trim(sequence.cache, sequence.reply.tokens().first(plan[i].start), sequence.media);
    }
    plan.erase(plan.begin() + i);
    samples.erase(samples.begin() + i);
  }
}

// The whole verifier: a row counts if the draft that it was fed is the token sampled before it.
void EngineCore::Commit(const PlannedSpan& span, std::span<Sample> samples) {
  Sequence& sequence = *span.sequence;
  int accepted = 0;
  try {
    if (sequence.grammar && sequence.grammar->error()) {
      throw Error("The constraint failed: {}", *sequence.grammar->error());
    }
    for (Sample& sample : samples) {
      const bool verifying = accepted < span.draft_rows;
      const bool drafted = verifying && sample.status == SampleStatus::kOk &&
                           sample.token == span.drafts()[accepted];
      if (sample.status == SampleStatus::kNotFinite) cache_.Quarantine(sequence.cache);
      sequence.reply.Commit(std::move(sample), drafted);
      accepted += drafted ? 1 : 0;
      if (sequence.reply.finish() || (verifying && !drafted)) break;
    }
    if (sequence.grammar && !sequence.reply.finish()) {
      sequence.grammar->Follow(sequence.reply.output());
    }
  } catch (const std::exception& error) {
    sequence.reply.End({.reason = FinishReason::kError, .error = error.what()});
  }

  if (span.draft_rows == 0) return;
  sequence.usage.accepted_draft_tokens += accepted;
  sequence.usage.rejected_draft_tokens += span.draft_rows - accepted;
  publisher_.report().drafts.push_back({span.draft_rows, accepted, speculator_.MethodOf(span)});
}

void EngineCore::Trim(const StepPlan& plan) {
  // What a failed request wrote in this step is not shared.
  const auto failed = [](const Sequence& sequence) {
    return sequence.reply.finish() && sequence.reply.finish()->reason == FinishReason::kError;
  };
  // All replays take their slots before any is freed, so that no two of them write the same.
  for (const PlannedSpan& span : plan) {
    if (failed(*span.sequence)) continue;
    auto replay = cache_.ReplayState(span.sequence->cache, KeptLength(span));
    if (replay) writer_.Defer(std::move(*replay));
  }
  for (const PlannedSpan& span : plan) {
    Sequence& sequence = *span.sequence;
    if (failed(sequence)) continue;
    cache_.Trim(sequence.cache, sequence.reply.tokens().first(KeptLength(span)), sequence.media);
  }
  isolator_.OnSuccess();
}

void EngineCore::Recover(const StepPlan& plan, const std::exception& error) {
  const auto* failure = dynamic_cast<const StepFailed*>(&error);
  const StepStage stage = failure != nullptr ? failure->stage() : StepStage::kRun;
  Sequence* at_fault = nullptr;
  if (dynamic_cast<const Interrupted*>(&error) != nullptr) {
    // Nothing in the step is to blame.
  } else if (stage == StepStage::kReplay) {
    LogWarning("Recurrent state was lost, and will be recomputed: {}", error.what());
    HalveDrafts(scheduler_.running());
  } else if (stage == StepStage::kDraft) {
    speculator_.RestNeuralDrafter();
  } else {
    LogError("A step failed, and its requests will be recomputed: {}. Its start+rows+drafts:{}",
             error.what(), ShapeOf(plan));
    if (executor_->lost()) ShortenSpans(plan);
    at_fault = isolator_.OnFailure(plan);
  }

  scheduler_.StopAll();
  if (failure != nullptr && stage != StepStage::kReplay) writer_.OnReplayed();
  // The prefix cache and the parked requests may hold states that a replay was to write.
  if (writer_.Reset()) cache_.Clear();
  if (at_fault != nullptr) {
    Publish();
    EndEarly(*at_fault,
             {.reason = FinishReason::kError,
              .error = fmt::format("The model failed on this request: {}", error.what())});
  }
  Flush();
}

// Returns soon even if the executor is not back, so that arrivals and cancels go on applying.
void EngineCore::AwaitExecutor() {
  constexpr Seconds kPatience{0.05};
  scheduler_.StopAll();
  writer_.Reset();
  Flush();
  try {
    if (executor_->Resume(kPatience)) {
      cache_.Clear();
    }
  } catch (const Error& error) {
    for (auto& [id, sequence] : sequences_) {
      EndEarly(sequence, {.reason = FinishReason::kError, .error = error.what()});
    }
    Flush();
  }
}

// Ends a live sequence, all of whose tokens have been published, for a reason from outside.
void EngineCore::EndEarly(Sequence& sequence, Finish finish) {
  sequence.reply.End(std::move(finish));
  Retire(sequence);
  publisher_.Mark(sequence);
}

// Frees what an ended sequence holds. It lives on until its last update is published.
void EngineCore::Retire(Sequence& sequence) {
  if (sequence.grammar) std::erase(constrained_, &sequence);
  if (sequence.parks()) parked_.insert(sequence.id);
  isolator_.Forget(sequence);
  scheduler_.Remove(sequence);
}

void EngineCore::Flush() {
  if (publisher_.pending() || cancelled_.empty()) Publish();
  while (!cancelled_.empty()) {
    for (const RequestId id : std::exchange(cancelled_, {})) {
      const auto found = sequences_.find(id);
      if (found == sequences_.end() || found->second.reply.finish()) continue;
      EndEarly(found->second, {.reason = FinishReason::kAbort});
    }
    Publish();
  }
}

// This changes nothing that a step in flight depends on. It must not be abandoned half way, since
// updates would be lost, so if the engine has no memory for it the process ends.
void EngineCore::Publish() noexcept {
  for (const PlannedSpan& span : std::exchange(unpublished_, {})) speculator_.Learn(span);

  EngineReport& report = publisher_.report();
  report.running = Count(scheduler_.running());
  report.waiting = scheduler_.waiting();
  report.parked = Count(parked_);
  report.preemptions += cache_.TakeEvictions();
  report.block_times = cache_.TakeBlockTimes();
  report.cache_usage = 1 - static_cast<double>(cache_.available_blocks()) / cache_.layout().blocks;
  report.drafter_paused = speculator_.neural_paused();

  const auto [ended, unheard] = publisher_.Publish();
  for (const RequestId id : ended) sequences_.erase(id);
  cancelled_.insert(cancelled_.end(), unheard.begin(), unheard.end());
}

void EngineCore::Audit() const {
  std::vector<const SequenceCache*> caches;
  int live = 0;
  for (const auto& [id, sequence] : sequences_) {
    CHECK(sequence.cache.is_open() == (std::ranges::count(scheduler_.running(), &sequence) == 1),
          "request {} holds a cache without running, or the reverse", ToIndex(id));
    if (sequence.reply.finish()) {
      CHECK(std::ranges::count(unpublished_, &sequence, &PlannedSpan::sequence) == 1,
            "request {} has ended, and nobody will hear of it", ToIndex(id));
      continue;
    }
    ++live;
    CHECK(sequence.cache.length() <= sequence.reply.first_wanted_row(),
          "request {} has cached a row that it needs to sample", ToIndex(id));
    if (sequence.cache.is_open()) caches.push_back(&sequence.cache);
  }
  CHECK(live == Count(scheduler_.running()) + scheduler_.waiting(), "a request is not scheduled");
  CHECK(!idle() || isolator_.idle(), "a request that has ended is still a suspect");
  scheduler_.Audit();
  cache_.Audit(std::move(caches));
}

}  // namespace lockstep
