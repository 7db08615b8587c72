#include "engine/scheduler.h"

#include <algorithm>
#include <new>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "base/check.h"
#include "executor/logged_drafts.h"

namespace lockstep {

Scheduler::Scheduler(const SchedulerOptions& options, CacheManager& cache, const StepCost& cost,
                     const FaultIsolator& isolator, EngineReport& report)
    : options_(options), cache_(&cache), cost_(&cost), isolator_(&isolator), report_(&report) {
  CHECK(options.max_num_seqs > 0 && options.max_num_batched_tokens > 0, "a step has no room");
}

void Scheduler::Add(Sequence& sequence) {
  sequence.ticket = ++tickets_;
  waiting_.Insert(sequence);
  try {
    first_masks_.OnArrival(sequence);
  } catch (const std::bad_alloc&) {
    waiting_.Erase(sequence);
    throw;
  }
}

void Scheduler::Remove(Sequence& sequence) {
  if (sequence.cache.is_open()) {
    std::erase(running_, &sequence);
    stopped_.push_back(sequence.id);
    shares_.Stop(sequence);
    sequence.parks() ? cache_->Park(sequence.id, sequence.cache) : cache_->Close(sequence.cache);
  } else {
    waiting_.Erase(sequence);
    if (!sequence.timeline.first_scheduled) first_masks_.OnLeaving(sequence);
  }
}

void Scheduler::StopAll() {
  while (!running_.empty()) Stop(*running_.back());
}

void Scheduler::Preempt(Sequence& sequence) {
  ++sequence.usage.preemptions;
  ++report_->preemptions;
  Stop(sequence);
}

void Scheduler::Stop(Sequence& sequence) {
  cache_->Close(sequence.cache);
  waiting_.Insert(sequence);
  std::erase(running_, &sequence);
  stopped_.push_back(sequence.id);
  shares_.Stop(sequence);
}

StepPlan Scheduler::PlanRunning() {
  EnforceShares();
  const int were_running = Count(running_);
  StepPlan plan = PlanOneRowEach();
  cache_ran_out_ = Count(running_) < were_running;
  return plan;
}

// Drafts leave prompts half of the rows. They wait while a fault is being traced, since a fault in
// a draft's row must not be held against its request.
int Scheduler::RowsForDrafts() const {
  if (!isolator_->idle()) return 0;
  const int rows = options_.max_num_batched_tokens - Count(running_);
  const int share = HasPrompts() ? rows / 2 : rows;
  return cache_->layout().state_slots > 0 ? std::min(share, kMostLoggedDrafts) : share;
}

bool Scheduler::HasPrompts() const {
  return !waiting_.empty() || !std::ranges::all_of(running_, &Sequence::decoding);
}

void Scheduler::CompletePlan(StepPlan& plan) {
  const int rows = options_.max_num_batched_tokens - Count(running_) - MakeRoomForDrafts(plan);
  if (!HasPrompts()) return;

  StepWork decoding;
  for (const PlannedSpan& span : plan) {
    if (span.sequence->decoding()) {
      const int likely_rows = 1 + std::max(0, span.draft_rows - span.spare_rows);
      decoding.Add(span.start, likely_rows, likely_rows);
    }
  }
  PrefillBudget budget(options_, *cost_, decoding, rows);
  prefill_turn_ = NextPrefillTurn(plan);
  Prefill(plan, budget, prefill_turn_);
  Prefill(plan, budget, std::nullopt);
}

void Scheduler::Audit() const {
  CHECK(std::ranges::is_sorted(running_, {}, &Sequence::rank),
        "a running request has left its position in the order");
  waiting_.Audit();
  SlotShares counted(options_.max_num_seqs);
  for (const Sequence* sequence : running_) counted.Start(*sequence);
  CHECK(counted == shares_, "the shares do not match the running requests");
}

bool Scheduler::MayStart(const Sequence& sequence) const {
  return !sequence.awaiting_mask && isolator_->MayStart(sequence) &&
         (!FirstMasks::IsDue(sequence) || first_masks_.MayBegin(sequence));
}

Sequence* Scheduler::NextToStart() const {
  return waiting_.Next(shares_, [this](const Sequence& sequence) { return MayStart(sequence); });
}

// Frees one slot a step, with its blocks, for a request that waits behind more than a fair share.
void Scheduler::EnforceShares() {
  const bool no_blocks = std::exchange(short_of_blocks_, false);
  const bool no_slot = Count(running_) == options_.max_num_seqs;
  const Sequence* next = (no_slot || no_blocks) && isolator_->idle() ? NextToStart() : nullptr;
  if (next == nullptr) return;
  const auto shortage = no_slot ? SlotShares::Shortage::kSlots : SlotShares::Shortage::kBlocks;
  if (Sequence* surplus = shares_.FindOverShare(running_, *next, shortage)) Preempt(*surplus);
}

StepPlan Scheduler::PlanOneRowEach() {
  StepPlan plan;
  plan.reserve(running_.size());
  for (Sequence* sequence : std::vector(running_)) {
    if (sequence->awaiting_mask) continue;
    const int start = sequence->cache.length();
    while (sequence->cache.is_open() && cache_->Grow(sequence->cache, start + 1) == start) {
      Sequence& victim = shares_.Victim(running_);
      std::erase_if(plan, [&](const PlannedSpan& span) { return span.sequence == &victim; });
      Preempt(victim);
    }
    if (sequence->cache.is_open()) {
      plan.push_back({.sequence = sequence, .start = start, .committed_rows = 1});
    }
  }
  return plan;
}

// Returns the rows of all drafts. The neural drafter needs slots too, verified or not.
int Scheduler::MakeRoomForDrafts(StepPlan& plan) {
  int rows = 0;
  for (PlannedSpan& span : plan) {
    const int end = span.committed_end();
    const int wanted = std::max(span.draft_rows, span.neural_count);
    const int room = cache_->GrowWithoutEvicting(span.sequence->cache, end + wanted) - end;
    span.draft_rows = std::min(span.draft_rows, room);
    span.neural_count = std::min(span.neural_count, room);
    rows += span.draft_rows;
  }
  return rows;
}

void Scheduler::Extend(PlannedSpan& span, PrefillBudget& budget) {
  const int end = span.committed_end();
  budget.Take(span, cache_->Grow(span.sequence->cache, end + budget.Allow(span)) - end);
}

// The clients that have a prompt to compute take turns at the first claim on a step's prefill, so
// that one client's long prompt does not keep another's from starting.
ClientId Scheduler::NextPrefillTurn(const StepPlan& plan) const {
  std::vector<const Sequence*> claimants;
  for (const PlannedSpan& span : plan) {
    if (!span.sequence->decoding()) claimants.push_back(span.sequence);
  }
  if (const Sequence* next = NextToStart()) claimants.push_back(next);
  if (claimants.empty()) return prefill_turn_;
  const auto turn = [this](const Sequence* sequence) {
    return std::tuple(sequence->priority, sequence->client <= prefill_turn_, sequence->client);
  };
  return std::ranges::min(claimants, {}, turn)->client;
}

void Scheduler::Prefill(StepPlan& plan, PrefillBudget& budget, std::optional<ClientId> only) {
  for (PlannedSpan& span : plan) {
    const Sequence& sequence = *span.sequence;
    if (!sequence.decoding() && sequence.client == only.value_or(sequence.client)) {
      Extend(span, budget);
    }
  }
  if (!cache_ran_out_) Admit(plan, budget, only);
}

// With `only`, it stops at the first request that is another client's.
void Scheduler::Admit(StepPlan& plan, PrefillBudget& budget, std::optional<ClientId> only) {
  if (waiting_.empty()) return;
  // A prompt starts only if it and those under way can all be finished, so none is computed in
  // vain.
  const auto shortfall = [this](const Sequence& sequence) {
    return cache_->Shortfall(sequence.cache, Count(sequence.reply.tokens()));
  };
  int promised_blocks = 0;
  for (const Sequence* sequence : running_) promised_blocks += shortfall(*sequence);

  std::unordered_set<const Sequence*> deferred;  // They keep their slots, and let others pass.
  const auto may_start = [&](const Sequence& sequence) {
    return MayStart(sequence) && !deferred.contains(&sequence);
  };
  const Sequence* blocked = nullptr;  // The first that found no room.
  std::vector<ClientId> done;
  while (Count(running_) + Count(deferred) < options_.max_num_seqs && !budget.exhausted()) {
    Sequence* const next = waiting_.Next(shares_, may_start, done);
    if (next == nullptr || next->client != only.value_or(next->client)) return;
    const bool may_try = blocked == nullptr || shares_.MayPass(running_, *next, *blocked);
    const Attempt attempt = may_try ? TryAdmit(*next, promised_blocks) : Attempt::kNoRoom;
    if (attempt == Attempt::kDeferred) {
      deferred.insert(next);
    } else if (attempt == Attempt::kNoRoom) {
      if (blocked == nullptr) blocked = next;
      done.push_back(next->client);
      short_of_blocks_ = true;
    } else {
      plan.push_back({.sequence = next, .start = next->cache.length()});
      Extend(plan.back(), budget);
      CHECK(plan.back().committed_rows > 0, "a request was admitted without room");
      promised_blocks += shortfall(*next);
    }
  }
}

Scheduler::Attempt Scheduler::TryAdmit(Sequence& sequence, int spare_blocks) {
  if (FirstMasks::IsDue(sequence)) {
    first_masks_.Begin(sequence);
    return Attempt::kDeferred;
  }
  if (sequence.resumable && cache_->IsParked(sequence.id)) {
    if (!TryResume(sequence, spare_blocks)) return Attempt::kNoRoom;
  } else {
    // The cache holds no logits, so the rows whose logits are wanted are always computed.
    const auto prefix = sequence.reply.tokens().first(sequence.reply.first_wanted_row());
    const PrefixHit hit = cache_->Lookup(sequence.cache_namespace, prefix, sequence.media);
    if (IsAboutToBeCached(sequence, prefix, hit.length)) return Attempt::kDeferred;
    if (!TryStart(sequence, hit, spare_blocks)) return Attempt::kNoRoom;
  }
  if (!sequence.timeline.first_scheduled) {
    CountHit(sequence);
    first_masks_.OnLeaving(sequence);
  }
  waiting_.Erase(sequence);
  running_.insert(std::ranges::upper_bound(running_, sequence.rank(), {}, &Sequence::rank),
                  &sequence);
  shares_.Start(sequence);
  return Attempt::kStarted;
}

bool Scheduler::TryStart(Sequence& sequence, const PrefixHit& hit, int spare_blocks) {
  const Reply& reply = sequence.reply;
  return cache_->TryOpen(sequence.cache, sequence.cache_namespace, hit, reply.prompt_length(),
                         Count(reply.tokens()), spare_blocks);
}

bool Scheduler::TryResume(Sequence& sequence, int spare_blocks) {
  const int length = sequence.reply.prompt_length();
  if (!cache_->TryResume(sequence.cache, sequence.id, length, spare_blocks)) return false;
  sequence.drafting.seen_by_drafter =
      sequence.cache.length();  // Its rows were parked with the model's.
  return true;
}

void Scheduler::CountHit(Sequence& sequence) {
  sequence.usage.cached_tokens = sequence.cache.length();
  if (!cache_->shares_prefixes()) return;
  const int block_size = cache_->layout().block_size;
  sequence.usage.created_cache_tokens = std::max(
      0, sequence.reply.prompt_length() / block_size * block_size - sequence.cache.length());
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
                  other->cache_namespace == sequence.cache_namespace &&
                  other->media == sequence.media &&
                  std::ranges::equal(prefix.first(end), other->reply.tokens().first(end));
         });
}

}  // namespace lockstep
