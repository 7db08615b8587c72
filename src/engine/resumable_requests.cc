#include "engine/resumable_requests.h"

#include <algorithm>
#include <exception>
#include <new>

#include "base/check.h"
#include "base/log.h"

namespace lockstep {
namespace {

std::optional<CloseReason> CloseReasonAfter(FinishReason reason, bool context_is_full) {
  if (reason == FinishReason::kAbort) return CloseReason::kAbort;
  if (reason == FinishReason::kError) return CloseReason::kError;
  if (reason == FinishReason::kLength && context_is_full) return CloseReason::kLength;
  return std::nullopt;
}

}  // namespace

ResumableRequests::ResumableRequests(EngineCore& core, int max_model_len, Seconds timeout)
    : core_(&core), max_model_len_(max_model_len), timeout_(timeout) {}

void ResumableRequests::Open(RequestId id, std::shared_ptr<InputQueue> input, Listener listener,
                             CloseListener on_close, Seconds now) {
  const bool added =
      open_.emplace(id, OpenRequest{std::move(input), std::move(listener), std::move(on_close)})
          .second;
  CHECK(added, "request {} is already open", ToIndex(id));
  Settle(id, now);
}

void ResumableRequests::Cancel(RequestId id) {
  const auto found = open_.find(id);
  if (found == open_.end()) return;
  if (!found->second.close_reason) found->second.close_reason = CloseReason::kAbort;
  Close(id);
}

void ResumableRequests::CancelAll() {
  while (!open_.empty()) Cancel(open_.begin()->first);
}

std::optional<Seconds> ResumableRequests::deadline() const {
  if (parked_.empty()) return std::nullopt;
  return parked_.begin()->first + timeout_;
}

void ResumableRequests::Advance(Seconds now) {
  SettleDue(now);
  while (!parked_.empty() && now >= *deadline()) {
    const auto oldest = *parked_.begin();
    const RequestId id = oldest.second;
    Settle(id, now);  // Input that came during the last step has yet to wake it.
    if (!parked_.contains(oldest)) continue;

    // A chunk that gets in at the last moment is accepted, so it still runs.
    OpenRequest& request = open_.at(id);
    request.expired = true;
    request.input->End();
    Settle(id, now);
  }
  SettleDue(now);
}

// Closing one request makes the core publish, which can end the segment of another.
void ResumableRequests::SettleDue(Seconds now) {
  while (!due_.empty()) {
    for (const RequestId id : std::exchange(due_, {})) Settle(id, now);
  }
}

// Does whatever comes next for a request, if anything does.
void ResumableRequests::Settle(RequestId id, Seconds now) {
  const auto found = open_.find(id);
  if (found == open_.end()) return;
  OpenRequest& request = found->second;
  if (request.close_reason) return Close(id);
  if (request.running) return;

  const bool ended = request.input->ended();  // First: a chunk and the end can come in between.
  if (auto chunk = request.input->Pop()) return Start(id, request, std::move(*chunk), now);
  if (ended) {
    request.close_reason = request.expired ? CloseReason::kExpired : CloseReason::kComplete;
    Close(id);
  } else if (!request.parked_since) {
    request.parked_since = now;
    parked_.emplace(now, id);
  }
}

void ResumableRequests::Start(RequestId id, OpenRequest& request, InputQueue::Chunk chunk,
                              Seconds now) {
  // A chunk that had to wait for the segment before it was not kept waiting by the engine.
  const Seconds arrived = request.parked_since || request.context.empty() ? chunk.arrived : now;
  Unpark(id, request);
  Request& segment = chunk.request;
  if (request.context.empty()) request.cache_key = segment.cache_key;

  const int room = max_model_len_ - Count(request.context) - Count(segment.prompt.tokens);
  if (room <= 0) {
    request.close_reason = CloseReason::kLength;
    Hear(id, request, {.finish = Finish{.reason = FinishReason::kLength}});
    return Close(id, {FinishReason::kLength});
  }
  request.running = true;
  segment.stopping.max_tokens = std::min(segment.stopping.max_tokens, room);
  segment.cache_key = request.cache_key;
  segment.group = 0;
  segment.resumable = true;
  const auto hear = [this, id, &request](Update update) { Hear(id, request, std::move(update)); };
  try {
    // With room for the output, so that hearing it cannot fail.
    std::vector<TokenId>& context = request.context;
    context.reserve(context.size() + segment.prompt.tokens.size() + segment.stopping.max_tokens);
    context.insert(context.end(), segment.prompt.tokens.begin(), segment.prompt.tokens.end());
    segment.prompt.tokens = context;
    core_->Add(id, std::move(segment), hear, arrived);
  } catch (const std::bad_alloc& error) {
    hear({.finish = core_->Refuse(id, error)});
    Close(id);
  }
}

// Called from within the core, so it leaves the core alone until Advance.
void ResumableRequests::Hear(RequestId id, OpenRequest& request, Update update) {
  for (const TokenRecord& record : update.tokens) request.context.push_back(record.token);
  if (update.finish) {
    if (!request.close_reason) {
      request.close_reason =
          CloseReasonAfter(update.finish->reason, Count(request.context) == max_model_len_);
    }
    if (request.close_reason) {
      request.input->End();
    } else {
      request.context.pop_back();  // It was sampled, and never computed.
    }
    request.running = false;
    due_.push_back(id);
  }
  try {
    request.listener(std::move(update));
  } catch (const std::exception& error) {
    LogError("Request {} is cancelled, since its listener threw: {}", ToIndex(id), error.what());
    if (!request.close_reason) request.close_reason = CloseReason::kAbort;
    due_.push_back(id);
  }
}

void ResumableRequests::Unpark(RequestId id, OpenRequest& request) {
  if (const auto since = std::exchange(request.parked_since, std::nullopt)) {
    parked_.erase({*since, id});
  }
}

// `unrun` has an entry for each chunk that left the queue and did not reach the core.
void ResumableRequests::Close(RequestId id, std::vector<FinishReason> unrun) {
  OpenRequest& request = open_.at(id);
  request.input->End();
  core_->Cancel(id);
  Unpark(id, request);
  while (request.input->Pop()) unrun.push_back(FinishReason::kAbort);
  core_->Release(id, unrun);

  const OpenRequest closed = std::move(open_.extract(id).mapped());
  closed.on_close(closed.close_reason.value());
}

}  // namespace lockstep
