#include "server/resumable_calls.h"

#include <deque>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "protocol/api_error.h"
#include "protocol/replies/request_id.h"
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
class ResumableCalls::Call final : public ReplyPump<std::variant<Update, CloseReason>> {
 public:
  // `share` has room for the reader and the first chunk.
  Call(ResumableCalls& owner, InputReader reader, RequestMemory::Share share, const Caller& caller,
       const ApiContext& context)
      : ReplyPump(caller, /*streamed=*/true, std::move(share), owner.services_.writers),
        owner_(owner),
        services_(owner.services_),
        reader_(std::move(reader)),
        key_(caller.client, MakeRequestId("")),
        reply_(context) {}

  const InputReader& reader() const { return reader_; }

  void Start(InputChunk first) {
    const auto self = std::static_pointer_cast<Call>(shared_from_this());
    segment_bytes_ = first.bytes();
    reply_.Begin(std::move(first.style));
    const auto hear = [self](Update update) {
      const std::int64_t bytes = BytesOf(update);
      self->Push(std::move(update), bytes);
    };
    id_ = services_.engine.Open(std::move(first.request), hear,
                                [self](CloseReason closure) { self->Push(closure, 0); });
    services_.backlog.Add();
    owner_.Remember(key_, self);
    Begin(HttpHeaders{{"location", "/v1/completions/" + key_.second}});
  }

  // Throws what RequestMemory::Share::Reserve throws, and the request goes on.
  AppendResult Take(InputMessage message) {
    const std::lock_guard lock(input_mutex_);
    if (message.chunk) {
      const std::int64_t bytes = message.chunk->bytes();
      ValidateChunk(message.chunk->request, services_.engine.limits());  // Append must not throw.
      share().Reserve(bytes);
      const AppendResult result = services_.engine.Append(id_, std::move(message.chunk->request));
      if (result != AppendResult::kQueued) {
        share().Unreserve(bytes);
        return result;
      }
      services_.backlog.Add();
      queued_.push_back({std::move(message.chunk->style), bytes});
    }
    if (message.final) {
      final_ = true;
      services_.engine.EndInput(id_);
    }
    return AppendResult::kQueued;
  }

  void Interrupt() { services_.engine.EndInput(id_); }

 private:
  struct QueuedSegment {
    SegmentStyle style;
    std::int64_t bytes = 0;  // Reserved for it.
  };

  ReplyText Spell(std::variant<Update, CloseReason> item) override {
    if (const auto* closure = std::get_if<CloseReason>(&item)) {
      const std::optional<ApiError> failure = FailureOf(*closure);
      End(failure);
      return failure ? ReplyText() : reply_.End();
    }
    auto& update = std::get<Update>(item);
    if (reply_.between_segments()) BeginSegment();
    if (const auto failure = services_.FailureIn(update)) {
      End(failure);
    } else if (update.finish) {
      services_.metrics.RecordReply(1, update.usage.completion_tokens);
      share().Unreserve(segment_bytes_);
    }
    context_tokens_ = update.usage.prompt_tokens + update.usage.completion_tokens;
    return reply_.Add(std::move(update));
  }

  ReplyText SpellFailure(const ApiError& error) override { return reply_.Fail(error); }

  // The context counts twice: the engine keeps it for the next segment, and a running segment has a
  // copy.
  std::int64_t kept_bytes() const override {
    return reply_.output_bytes() + 2 * context_tokens_ * std::int64_t{sizeof(TokenId)};
  }

  void Cancel() override {
    owner_.Forget(key_);
    services_.engine.Cancel(id_);
  }

  void BeginSegment() {
    const std::lock_guard lock(input_mutex_);
    reply_.Begin(std::move(queued_.front().style));
    segment_bytes_ = queued_.front().bytes;
    queued_.pop_front();
  }

  std::optional<ApiError> FailureOf(CloseReason closure) {
    const std::lock_guard lock(input_mutex_);
    if (closure == CloseReason::kLength || (closure == CloseReason::kComplete && final_)) {
      return std::nullopt;
    }
    if (closure == CloseReason::kExpired) {
      return ApiError{408,
                      "The request expired, since no input came within "
                      "--streaming-input-timeout. Open another with the kept context."};
    }
    return ApiError{503,
                    "The server is shutting down. Open another request with the kept context."};
  }

  ResumableCalls& owner_;
  const CallServices services_;
  const InputReader reader_;
  const Key key_;  // Its secret is not the request's id, which a client may choose.
  RequestId id_{};

  std::mutex input_mutex_;            // Keeps `queued_` in the order of the engine's queue.
  std::deque<QueuedSegment> queued_;  // Those that have yet to begin.
  bool final_ = false;

  // For the writer.
  SegmentedReply reply_;
  std::int64_t segment_bytes_ = 0;
  std::int64_t context_tokens_ = 0;
};

ResumableCalls::ResumableCalls(const CallServices& services, const Admission& admission,
                               Compilers& compilers)
    : services_(services), admission_(admission), compilers_(compilers) {}

void ResumableCalls::Open(const Field& body, std::int64_t cache_epoch, const Caller& caller,
                          const ApiContext& context) {
  InputChunk first;
  InputReader reader(body, caller.request_id, context, first);
  first.request.cache_key.epoch = cache_epoch;
  RequestMemory::Share share =
      admission_.memory().Admit(caller.client, reader.bytes() + first.bytes());
  services_.request_log.Record(caller.request_id, first.request, 1);
  const auto call =
      std::make_shared<Call>(*this, std::move(reader), std::move(share), caller, context);
  const bool compiles = first.start_grammar != nullptr;
  compilers_.Attempt(caller, compiles, caller.body_bytes,
                     [call, first = std::move(first)]() mutable {
                       first.Constrain();
                       call->Start(std::move(first));
                     });
}

void ResumableCalls::Append(const std::string& secret, const Field& body, const Caller& caller) {
  std::unique_lock lock(mutex_);
  const auto found = calls_.find({caller.client, secret});
  if (found == calls_.end()) {
    throw NotFoundError("",
                        "No resumable request is open at this location. It has ended, expired or "
                        "lost its stream, or it is on another server.");
  }
  const std::shared_ptr<Call> call = found->second;
  lock.unlock();

  InputMessage message = call->reader().Read(body);
  if (message.chunk) admission_.CheckQueue(caller.client);
  const bool compiles = message.chunk && message.chunk->start_grammar;
  // A chunk may inherit the opening call's constraint, so that call's reader counts too.
  const std::int64_t bytes =
      compiles ? caller.body_bytes + call->reader().bytes() + message.chunk->bytes() : 0;
  compilers_.Attempt(caller, compiles, bytes,
                     [call, caller, message = std::move(message)]() mutable {
                       if (message.chunk) message.chunk->Constrain();
                       AnswerInput(call->Take(std::move(message)), caller);
                     });
}

void ResumableCalls::Drain() {
  const std::lock_guard lock(mutex_);
  draining_ = true;
  for (const auto& [key, call] : calls_) call->Interrupt();
}

void ResumableCalls::Remember(const Key& key, const std::shared_ptr<Call>& call) {
  const std::lock_guard lock(mutex_);
  calls_.emplace(key, call);
  if (draining_) call->Interrupt();
}

void ResumableCalls::Forget(const Key& key) {
  const std::lock_guard lock(mutex_);
  calls_.erase(key);
}

}  // namespace lockstep
