#include "engine/scheduler.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "engine/grammar_stage.h"

namespace lockstep {
namespace {

auto RankOf(const Sequence* sequence) { return std::pair(sequence->priority, sequence->ticket); }

template <typename Queue>
void InsertInOrder(Sequence& sequence, Queue& queue) {
  queue.insert(std::ranges::upper_bound(queue, RankOf(&sequence), {}, RankOf), &sequence);
}

}  // namespace

Scheduler::Scheduler(const SchedulerOptions& options, CacheManager& cache, Speculator& speculator,
                     Background& background, const StepCost& cost, const FaultIsolator& isolator,
                     EngineReport& report)
    : options_(options),
      cache_(&cache),
      speculator_(&speculator),
      background_(&background),
      cost_(&cost),
      isolator_(&isolator),
      report_(&report) {
  CHECK(options.max_num_seqs > 0 && options.max_num_batched_tokens > 0, "a step has no room");
}

void Scheduler::Add(Sequence& sequence) {
  sequence.ticket = ++tickets_;
  InsertInOrder(sequence, waiting_);
}

void Scheduler::Remove(Sequence& sequence) {
  if (sequence.cache.is_open()) {
    std::erase(running_, &sequence);
    sequence.parks() ? cache_->Park(sequence.id, sequence.cache) : cache_->Close(sequence.cache);
  } else {
    waiting_.erase(std::ranges::find(waiting_, &sequence));
  }
}

void Scheduler::StopAll() {
  while (!running_.empty()) StopLast();
}

void Scheduler::StopLast() {
  cache_->Close(running_.back()->cache);
  InsertInOrder(*running_.back(), waiting_);
  running_.pop_back();
}

StepPlan Scheduler::Schedule() {
  const int were_running = Count(running_);
  StepPlan plan = PlanOneRowEach();
  int rows = options_.max_num_batched_tokens - Count(running_);

  // Drafts leave prompts half of the rows. They wait while a fault is being traced, since a fault
  // in a draft's row must not be held against its request.
  const bool prompts_wait =
      !waiting_.empty() || !std::ranges::all_of(running_, &Sequence::decoding);
  if (isolator_->idle()) rows -= AddDrafts(plan, prompts_wait ? rows / 2 : rows);

  StepWork decoding;
  for (const PlannedSpan& span : plan) {
    if (span.sequence->decoding())
      decoding.Add(span.start, 1 + span.draft_rows, span.sampled_rows());
  }
  PrefillBudget budget(options_, *cost_, decoding, rows);
  for (PlannedSpan& span : plan) {
    if (!span.sequence->decoding()) Extend(span, budget);
  }
  if (Count(running_) == were_running) Admit(plan, budget);  // Not right after a preemption.

  for (PlannedSpan& span : plan) {
    auto& grammar = span.sequence->grammar;
    if (grammar && span.masks.empty()) span.masks = grammar->TakeMasks();
  }
  return plan;
}

void Scheduler::Audit() const {
  CHECK(
      std::ranges::is_sorted(running_, {}, RankOf) && std::ranges::is_sorted(waiting_, {}, RankOf),
      "a request has left its place in the order");
}

StepPlan Scheduler::PlanOneRowEach() {
  StepPlan plan;
  for (int next = 0; next < Count(running_);) {
    Sequence& sequence = *running_[next];
    const int start = sequence.cache.length();
    if (sequence.sits_out || cache_->Grow(sequence.cache, start + 1) > start) {
      if (!sequence.sits_out)
        plan.push_back({.sequence = &sequence, .start = start, .committed_rows = 1});
      ++next;
    } else {
      ++running_.back()->usage.preemptions;
      ++report_->preemptions;
      StopLast();
    }
  }
  return plan;
}

int Scheduler::AddDrafts(StepPlan& plan, int max_rows) {
  std::vector<PlannedSpan*> decoding;
  for (PlannedSpan& span : plan) {
    if (span.sequence->decoding()) decoding.push_back(&span);
  }
  speculator_->Plan(decoding, *cost_, max_rows);
  CutToGrammars(decoding, *background_);

  int rows = 0;
  for (PlannedSpan* span : decoding) {
    const int end = span->committed_end();
    SequenceCache& cache = span->sequence->cache;
    span->draft_rows = cache_->GrowWithoutEvicting(cache, end + span->draft_rows) - end;
    rows += span->draft_rows;
  }
  return rows;
}

void Scheduler::Extend(PlannedSpan& span, PrefillBudget& budget) {
  const int end = span.committed_end();
  budget.Take(span, cache_->Grow(span.sequence->cache, end + budget.Allow(span)) - end);
}

void Scheduler::Admit(StepPlan& plan, PrefillBudget& budget) {
  // A prompt starts only if it and those under way can all be finished, so none is computed in
  // vain.
  const auto shortfall = [this](const Sequence& sequence) {
    return cache_->Shortfall(sequence.cache, Count(sequence.reply.tokens()));
  };
  int promised_blocks = 0;
  for (const Sequence* sequence : running_) promised_blocks += shortfall(*sequence);

  int seats = options_.max_num_seqs - Count(running_);
  for (auto next = waiting_.begin(); seats > 0 && !budget.exhausted(); --seats) {
    next = std::find_if(next, waiting_.end(), [this](const Sequence* sequence) {
      return !sequence->sits_out && isolator_->MayStart(*sequence);
    });
    if (next == waiting_.end()) return;
    Sequence& sequence = **next;

    if (sequence.resumable && cache_->IsParked(sequence.id)) {
      if (!TryResume(sequence, promised_blocks)) return;
    } else {
      // The cache holds no logits, so the rows whose logits are wanted are always computed.
      const auto prefix = sequence.reply.tokens().first(sequence.reply.first_wanted_row());
      const PrefixHit hit = cache_->Lookup(sequence.cache_salt, prefix);
      if (IsAboutToBeCached(sequence, prefix, hit.length)) {
        ++next;  // It keeps its seat, and lets others pass.
        continue;
      }
      if (!TryStart(sequence, hit, promised_blocks)) return;
    }
    if (!sequence.first_scheduled) CountHit(sequence);
    next = waiting_.erase(next);
    InsertInOrder(sequence, running_);
    plan.push_back({.sequence = &sequence, .start = sequence.cache.length()});
    Extend(plan.back(), budget);
    CHECK(plan.back().committed_rows > 0, "a request was admitted without room");
    promised_blocks += shortfall(sequence);
  }
}

bool Scheduler::TryStart(Sequence& sequence, const PrefixHit& hit, int spare_blocks) {
  const Reply& reply = sequence.reply;
  return cache_->TryOpen(sequence.cache, sequence.cache_salt, hit, reply.prompt_length(),
                         Count(reply.tokens()), spare_blocks);
}

bool Scheduler::TryResume(Sequence& sequence, int spare_blocks) {
  const int length = sequence.reply.prompt_length();
  if (!cache_->TryResume(sequence.cache, sequence.id, length, spare_blocks)) return false;
  sequence.seen_by_drafter = sequence.cache.length();  // Its rows were parked with the model's.
  return true;
}

void Scheduler::CountHit(Sequence& sequence) {
  sequence.usage.cached_tokens = sequence.cache.length();
  if (!cache_->shares_prefixes()) return;
  report_->prefix_queries += sequence.reply.prompt_length();
  report_->prefix_hits += sequence.cache.length();
}

// The choices of one request, or a burst with one system prompt, wait for the first to compute what
// they share.
bool Scheduler::IsAboutToBeCached(const Sequence& sequence, std::span<const TokenId> prefix,
                                  int hit) const {
  constexpr int kWorthWaitingBlocks = 2;
  const int block_size = cache_->layout().block_size;
  return cache_->shares_prefixes() && std::ranges::any_of(running_, [&](const Sequence* other) {
           const int known = std::max(hit, other->cache.length());
           const int end = (known / block_size + kWorthWaitingBlocks) * block_size;
           return end <= std::min(Count(prefix), Count(other->reply.tokens())) &&
                  other->cache_salt == sequence.cache_salt &&
                  std::ranges::equal(prefix.first(end), other->reply.tokens().first(end));
         });
}

}  // namespace lockstep
