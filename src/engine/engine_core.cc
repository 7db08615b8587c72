#include "engine/engine_core.h"

#include <algorithm>
#include <new>
#include <string>

#include "base/check.h"
#include "base/error.h"
#include "base/float_mode.h"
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

bool IsInterruption(const std::exception& error) {
  return dynamic_cast<const Interrupted*>(&error) != nullptr;
}

void Account(Sequence& sequence, const Update& update, Seconds now, EngineReport& report) {
  if (!update.tokens.empty()) {
    if (sequence.first_token) {
      report.token_gaps.push_back(now - sequence.last_token);
    } else {
      sequence.first_token = now;
      report.first_token_times.push_back(now - sequence.arrived);
      report.prompt_tokens += update.usage.prompt_tokens;
    }
    sequence.last_token = now;
    report.generated_tokens += Count(update.tokens);
  }
  if (!update.finish) return;
  const Seconds scheduled = sequence.first_scheduled.value_or(now);
  const Seconds first_token = sequence.first_token.value_or(now);
  report.finished.push_back({.reason = update.finish->reason,
                             .usage = update.usage,
                             .max_tokens = sequence.reply.max_tokens(),
                             .queued = scheduled - sequence.arrived,
                             .prefill = first_token - scheduled,
                             .decoding = now - first_token});
}

}  // namespace

EngineCore::EngineCore(Executor& executor, const Vocabulary& vocabulary, EngineOptions options,
                       EngineServices services)
    : executor_(&executor),
      vocabulary_(&vocabulary),
      options_(std::move(options)),
      observer_(std::move(services.observer)),
      clock_(std::move(services.clock)),
      background_(std::move(services.background)),
      cache_(executor.info().cache, options_.enable_prefix_caching),
      speculator_(std::move(services.lookups),
                  executor.info().drafter
                      ? std::make_optional<NeuralDraftPolicy>(executor, cache_, clock_)
                      : std::nullopt,
                  options_.speculation.adaptive, executor.info().vocab_size),
      scheduler_(options_.scheduler, cache_, speculator_, *background_, cost_, isolator_, report_) {
  const ExecutorInfo& info = executor.info();
  CHECK(info.cache.blocks >= info.cache.BlocksFor(info.max_model_len),
        "{} blocks cannot hold a request of {} tokens", info.cache.blocks, info.max_model_len);
}

void EngineCore::Add(RequestId id, Request request, Listener listener, Seconds arrived) {
  const int most = options_.speculation.num_speculative_tokens;
  const int max_drafts = std::min(most, request.num_speculative_tokens.value_or(most));
  Sequence sequence{.id = id,
                    .reply = Reply(request, *vocabulary_, options_),
                    .listener = std::move(listener),
                    .cache_namespace = NamespaceOf(request.cache_key),
                    .media = std::move(request.prompt.media),
                    .resumable = request.resumable,
                    .client = request.cache_key.client,
                    .group = request.group > 0 ? request.group : -ToIndex(id),
                    .priority = request.priority,
                    .max_drafts = max_drafts,
                    .prediction = std::move(request.prediction),
                    .arrived = arrived};
  if (request.grammar) {
    const int max_forced = options_.speculation.adaptive ? max_drafts : 0;
    sequence.grammar.emplace(std::move(request.grammar), max_forced, request.cache_key.client,
                             *background_);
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
  report_.finished.push_back({.reason = finish.reason});
  Publish();
  return finish;
}

void EngineCore::Cancel(RequestId id) {
  const auto found = sequences_.find(id);
  if (found == sequences_.end()) return;
  found->second.reply.End({.reason = FinishReason::kAbort});
  Collect(found->second);
  Publish();
}

void EngineCore::CancelAll() {
  while (!idle()) Cancel(sequences_.begin()->first);
}

void EngineCore::Release(RequestId id, std::span<const FinishReason> unrun) {
  parked_.erase(id);
  cache_.Unpark(id);
  for (const FinishReason reason : unrun) report_.finished.push_back({.reason = reason});
  Publish();
}

void EngineCore::Step() {
  if (executor_->lost()) return AwaitExecutor();
  const StandardFloatMode float_mode;  // Penalties are worked out on this thread.
  AwaitMasks(constrained_, *background_);
  const StepPlan plan = scheduler_.Schedule();
  if (plan.empty()) {
    CHECK(idle() || std::ranges::any_of(constrained_, &Sequence::awaiting_mask),
          "no request can run");
    AwaitAnyLateMask(constrained_, *background_);
    return;
  }
  const Seconds began = clock_();
  for (const PlannedSpan& span : plan) {
    if (!span.sequence->first_scheduled) span.sequence->first_scheduled = began;
  }

  BatchResult result;
  try {
    result = executor_->Run(MakeBatch(plan));
  } catch (const std::exception& error) {
    Recover(plan, error);
    Publish();
    return;
  }
  cost_.Observe(WorkOf(plan), clock_() - began);

  CHECK(result.size() == plan.size(), "{} results for {} entries", result.size(), plan.size());
  for (int i = 0; i < Count(plan); ++i) Commit(plan[i], result[i]);
  Trim(plan);
  for (const PlannedSpan& span : plan) Collect(*span.sequence);
  Publish();
}

Batch EngineCore::MakeBatch(const StepPlan& plan) {
  Batch batch{.stale = cache_.TakeStale()};
  batch.entries.reserve(plan.size());
  for (const PlannedSpan& span : plan) {
    Sequence& sequence = *span.sequence;
    const auto committed = sequence.reply.tokens().subspan(span.start, span.committed_rows);
    BatchEntry entry{
        .request = sequence.id,
        .start = span.start,
        .tokens = {committed.begin(), committed.end()},
        .drafts = span.draft_rows,
        .tables = sequence.cache.tables(),
        .state = cache_.UseState(sequence.cache, span.committed_end()),
        .first_sampled_row = span.committed_rows + span.draft_rows - span.sampled_rows(),
        .samples = sequence.reply.Specs(span.committed_end(), span.drafts(), span.masks)};
    entry.tokens.insert(entry.tokens.end(), span.drafts().begin(), span.drafts().end());
    batch.entries.push_back(std::move(entry));
  }
  return batch;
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
    if (sequence.grammar && !sequence.reply.finish())
      sequence.grammar->Follow(sequence.reply.output());
  } catch (const std::exception& error) {
    sequence.reply.End({.reason = FinishReason::kError, .error = error.what()});
  }

  speculator_.Learn(span);
  if (span.draft_rows == 0) return;
  sequence.usage.accepted_draft_tokens += accepted;
  sequence.usage.rejected_draft_tokens += span.draft_rows - accepted;
  report_.drafts.push_back({span.draft_rows, accepted, speculator_.MethodOf(span)});
}

void EngineCore::Trim(const StepPlan& plan) {
  std::vector<const PlannedSpan*> sound;
  std::vector<StateReplay> replays;
  for (const PlannedSpan& span : plan) {
    Sequence& sequence = *span.sequence;
    if (sequence.reply.finish() && sequence.reply.finish()->reason == FinishReason::kError) {
      continue;  // What it wrote in this step is not shared.
    }
    sound.push_back(&span);
    auto replay = cache_.ReplayState(sequence.cache, KeptLength(span));
    if (replay) replays.push_back(std::move(*replay));
  }

  try {
    if (!replays.empty()) executor_->Replay(replays);
  } catch (const std::exception& error) {
    LogWarning("Recurrent state was lost, and will be recomputed: {}", error.what());
    if (executor_->lost() && !IsInterruption(error)) ShortenSpans(plan);
    scheduler_.StopAll();
    return;
  }
  for (const PlannedSpan* span : sound) {
    cache_.Trim(span->sequence->cache, span->sequence->reply.tokens().first(KeptLength(*span)),
                span->sequence->media);
  }
  isolator_.OnSuccess();
}

// Returns soon even if the executor is not back, so that arrivals and cancels go on applying.
void EngineCore::AwaitExecutor() {
  constexpr Seconds kPatience{0.05};
  scheduler_.StopAll();
  try {
    if (executor_->Resume(kPatience)) {
      cache_ = CacheManager(cache_.layout(), cache_.shares_prefixes());
    }
  } catch (const Error& error) {
    for (auto& [id, sequence] : sequences_) {
      sequence.reply.End({.reason = FinishReason::kError, .error = error.what()});
      Collect(sequence);
    }
  }
  Publish();
}

void EngineCore::Recover(const StepPlan& plan, const std::exception& error) {
  if (IsInterruption(error)) return scheduler_.StopAll();
  if (executor_->lost()) ShortenSpans(plan);
  LogError("A step failed, and its requests will be recomputed: {}. Its start+rows+drafts:{}",
           error.what(), ShapeOf(plan));
  Sequence* at_fault = isolator_.OnFailure(plan);
  scheduler_.StopAll();
  if (at_fault == nullptr) return;
  at_fault->reply.End({.reason = FinishReason::kError,
                       .error = fmt::format("The model failed on this request: {}", error.what())});
  Collect(*at_fault);
}

// Queues what is new for the sequence's listener, and accounts for it.
void EngineCore::Collect(Sequence& sequence) {
  std::optional<Update> update = sequence.reply.TakeUpdate();
  if (!update) return;
  const Seconds now = clock_();
  sequence.usage.prompt_tokens = sequence.reply.prompt_length();
  sequence.usage.completion_tokens = sequence.reply.output_length();
  update->usage = sequence.usage;
  Account(sequence, *update, now, report_);
  if (update->finish) {
    if (update->finish->reason == FinishReason::kError) {
      // A dead end is the client's doing, and should alarm no operator.
      Log(update->finish->dead_end ? LogLevel::kInfo : LogLevel::kError,
          fmt::format("Request {} failed: {}", ToIndex(sequence.id), update->finish->error));
    }
    if (sequence.grammar) std::erase(constrained_, &sequence);
    if (sequence.parks()) parked_.insert(sequence.id);
    isolator_.Forget(sequence);
    scheduler_.Remove(sequence);
  }
  outbox_.emplace_back(&sequence, std::move(*update));
}

// The observer comes first, so that a client that has its reply finds it in the metrics.
void EngineCore::Publish() {
  report_.running = Count(scheduler_.running());
  report_.waiting = scheduler_.waiting();
  report_.parked = Count(parked_);
  report_.preemptions += cache_.TakeEvictions();
  report_.cache_usage = 1 - static_cast<double>(cache_.available_blocks()) / cache_.layout().blocks;
  report_.drafter_paused = speculator_.model_paused();
  if (observer_) observer_(report_);
  report_ = {};

  std::vector<RequestId> unheard;
  for (auto& [sequence, update] : std::exchange(outbox_, {})) {
    const RequestId id = sequence->id;
    try {
      sequence->listener(std::move(update));
    } catch (const std::exception& error) {
      LogError("Request {} is cancelled, since its listener threw: {}", ToIndex(id), error.what());
      unheard.push_back(id);
    }
    if (sequence->reply.finish()) sequences_.erase(id);
  }
  for (const RequestId id : unheard) Cancel(id);
}

void EngineCore::Audit() const {
  std::vector<const SequenceCache*> caches;
  for (const auto& [id, sequence] : sequences_) {
    CHECK(!sequence.reply.finish() && sequence.cache.length() <= sequence.reply.first_wanted_row(),
          "request {} has ended, or has cached a row that it needs to sample", ToIndex(id));
    CHECK(sequence.cache.is_open() == (std::ranges::count(scheduler_.running(), &sequence) == 1),
          "request {} holds a cache without running, or the reverse", ToIndex(id));
    if (sequence.cache.is_open()) caches.push_back(&sequence.cache);
  }
  CHECK(Count(sequences_) == Count(scheduler_.running()) + scheduler_.waiting(),
        "a request is not scheduled");
  CHECK(!idle() || isolator_.idle(), "a request that has ended is still a suspect");
  scheduler_.Audit();
  cache_.Audit(std::move(caches));
}

}  // namespace lockstep
