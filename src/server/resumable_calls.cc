#include "server/resumable_calls.h"

#include <deque>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "protocol/api_error.h"
#include "protocol/request_id.h"
#include "server/reply_pump.h"

namespace lockstep {
namespace {

void AnswerInput(AppendResult result, const Caller& caller) {
  if (result == AppendResult::kQueued) return caller.Send({.status = 202, .body = "{}"});
  if (result == AppendResult::kEnded) {
    return caller.Fail({409, "This request takes no more input. Open another."});
  }
  const ApiError full{
      429, fmt::format("This request's queue is full: it holds {} chunks or {} tokens and listed "
                       "ids. Send the chunk again when a segment has ended.",
                       InputQueue::kMaxChunks, InputQueue::kMaxItems)};
  caller.Fail(full, {{"retry-after", "1"}});
}

}  // namespace

// Takes one request's input, and streams its segments.
class ResumableCalls::Call final : public ReplyPump<std::variant<Update, Closure>> {
 public:
  Call(ResumableCalls& owner, InputReader reader, Caller caller)
      : ReplyPump(std::move(caller), owner.services_.writers),
        owner_(owner),
        services_(owner.services_),
        reader_(std::move(reader)),
        reply_(owner.context_) {}

  const InputReader& reader() const { return reader_; }

  void Start(InputChunk first) {
    const auto self = std::static_pointer_cast<Call>(shared_from_this());
    reply_.Begin(std::move(first.style));
    id_ = services_.engine.Open(
        std::move(first.request), [self](Update update) { self->Push(std::move(update)); },
        [self](Closure closure) { self->Push(closure); });
    services_.backlog.Add();
    owner_.Remember(secret_, self);

    caller().responder->OnDisconnect([self] { self->Retire(); });
    BeginStream({{"location", "/v1/completions/" + secret_}});
    Yield();
  }

  AppendResult Take(InputMessage message) {
    const std::lock_guard lock(input_mutex_);
    if (message.chunk) {
      const AppendResult result = services_.engine.Append(id_, std::move(message.chunk->request));
      if (result != AppendResult::kQueued) return result;
      services_.backlog.Add();
      styles_.push_back(std::move(message.chunk->style));
    }
    if (message.final) {
      final_ = true;
      services_.engine.EndInput(id_);
    }
    return AppendResult::kQueued;
  }

  void Interrupt() { services_.engine.EndInput(id_); }

 private:
  void Write(std::vector<std::variant<Update, Closure>> items) override {
    std::string events;
    for (auto& item : items) {
      if (const auto* closure = std::get_if<Closure>(&item)) {
        return End(events + LastEvents(*closure));
      }
      auto& update = std::get<Update>(item);
      if (reply_.between_segments()) reply_.Begin(NextStyle());
      const std::optional<ApiError> failure = services_.FailureIn(update);
      if (update.finish && !failure) {
        services_.metrics.RecordReply(1, update.usage.completion_tokens);
      }
      events += reply_.Add(std::move(update));
      if (failure) return End(events + reply_.Fail(*failure));
    }
    Stream(std::move(events));
  }

  void Fail(const ApiError& error) override { End(reply_.Fail(error)); }

  SegmentStyle NextStyle() {
    const std::lock_guard lock(input_mutex_);
    SegmentStyle style = std::move(styles_.front());
    styles_.pop_front();
    return style;
  }

  std::string LastEvents(Closure closure) {
    const std::lock_guard lock(input_mutex_);
    if (closure == Closure::kLength || (closure == Closure::kComplete && final_)) {
      return reply_.End();
    }
    if (closure == Closure::kExpired) {
      return reply_.Fail({408,
                          "The request expired, since no input came within "
                          "--streaming-input-timeout. Open another with the kept context."});
    }
    return reply_.Fail(
        {503, "The server is shutting down. Open another request with the kept context."});
  }

  void End(std::string events) {
    Retire();
    EndStream(std::move(events));
  }

  void Retire() {
    Stop();
    owner_.Forget(secret_);
    services_.engine.Cancel(id_);
  }

  ResumableCalls& owner_;
  const CallServices services_;
  const InputReader reader_;
  // Not the request's id, which a client may choose.
  const std::string secret_ = MakeRequestId("");
  RequestId id_{};

  std::mutex input_mutex_;           // Keeps `styles_` in the order of the engine's queue.
  std::deque<SegmentStyle> styles_;  // Of the segments that have yet to begin.
  bool final_ = false;

  SegmentedReply reply_;  // For the writer.
};

ResumableCalls::ResumableCalls(const ApiContext& context, const CallServices& services,
                               TaskQueue& compilers)
    : context_(context), services_(services), compilers_(compilers) {}

void ResumableCalls::Open(const Field& body, std::string_view epoch, const Caller& caller) {
  InputChunk first;
  InputReader reader(body, caller.request_id, context_, first);
  first.request.cache_salt.insert(0, epoch);
  services_.request_log.Record(caller.request_id, {&first.request, 1});
  const auto call = std::make_shared<Call>(*this, std::move(reader), caller);
  TaskQueue* const queue = first.start_grammar ? &compilers_ : nullptr;
  caller.Attempt(queue, [call, first = std::move(first)]() mutable {
    first.Constrain();
    call->Start(std::move(first));
  });
}

void ResumableCalls::Append(const std::string& secret, const Field& body, const Caller& caller) {
  std::unique_lock lock(mutex_);
  const auto found = calls_.find(secret);
  if (found == calls_.end()) {
    throw NotFoundError("",
                        "No resumable request is open at this location. It has ended, expired or "
                        "lost its stream, or it is on another server.");
  }
  const std::shared_ptr<Call> call = found->second;
  lock.unlock();

  InputMessage message = call->reader().Read(body);
  if (message.chunk && services_.backlog.full()) {
    return caller.Fail({503, "The server's queue is full (--max-num-queued-reqs). Try again."});
  }
  TaskQueue* const queue = message.chunk && message.chunk->start_grammar ? &compilers_ : nullptr;
  caller.Attempt(queue, [call, caller, message = std::move(message)]() mutable {
    if (message.chunk) message.chunk->Constrain();
    AnswerInput(call->Take(std::move(message)), caller);
  });
}

void ResumableCalls::Drain() {
  const std::lock_guard lock(mutex_);
  draining_ = true;
  for (const auto& [secret, call] : calls_) call->Interrupt();
}

void ResumableCalls::Remember(const std::string& secret, const std::shared_ptr<Call>& call) {
  const std::lock_guard lock(mutex_);
  calls_.emplace(secret, call);
  if (draining_) call->Interrupt();
}

void ResumableCalls::Forget(const std::string& secret) {
  const std::lock_guard lock(mutex_);
  calls_.erase(secret);
}

}  // namespace lockstep
