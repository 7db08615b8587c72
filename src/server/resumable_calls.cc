#include "server/resumable_calls.h"

#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "protocol/api_error.h"
#include "protocol/request_id.h"

namespace lockstep {
namespace {

HttpResponse AnswerToInput(AppendResult result, HttpHeaders headers) {
  if (result == AppendResult::kQueued) {
    return {.status = 202, .headers = std::move(headers), .body = "{}"};
  }
  if (result == AppendResult::kEnded) {
    return ErrorResponse({409, "This request takes no more input. Open another."},
                         std::move(headers));
  }
  const ApiError full{
      429, fmt::format("This request's queue is full: it holds {} chunks or {} tokens and listed "
                       "ids. Send the chunk again when a segment has ended.",
                       InputQueue::kMaxChunks, InputQueue::kMaxItems)};
  headers.emplace_back("retry-after", "1");
  return ErrorResponse(full, std::move(headers));
}

}  // namespace

// Takes one request's input, and carries its updates to its client. As with any stream, the
// engine's thread only appends to an inbox, and a writer empties it no faster than the socket
// allows.
class ResumableCalls::Call : public std::enable_shared_from_this<Call> {
 public:
  Call(ResumableCalls& owner, InputReader reader, std::shared_ptr<HttpResponder> responder)
      : owner_(owner),
        services_(owner.services_),
        reader_(std::move(reader)),
        responder_(std::move(responder)),
        reply_(owner.context_) {}

  const InputReader& reader() const { return reader_; }

  void Start(InputChunk first, HttpHeaders headers) {
    const auto self = shared_from_this();
    reply_.Begin(std::move(first.style));
    id_ = services_.engine.Open(
        std::move(first.request),
        [self](Update update) {
          self->Receive([&] { self->inbox_.push_back(std::move(update)); });
        },
        [self](Closure closure) { self->Receive([&] { self->closure_ = closure; }); });
    services_.backlog.Add();
    owner_.Remember(secret_, self);

    responder_->OnDisconnect([self] { self->Retire(); });
    headers.emplace_back("cache-control", "no-cache");
    headers.emplace_back("location", "/v1/completions/" + secret_);
    responder_->Open(
        {.content_type = "text/event-stream; charset=utf-8", .headers = std::move(headers)});
    Resume();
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
  template <typename Change>
  void Receive(const Change& change) {
    std::unique_lock lock(mutex_);
    if (retired_) return;
    change();
    if (std::exchange(writing_, true)) return;
    lock.unlock();
    PostWriter();
  }

  // Ends a writer's turn, unless there is more to write.
  void Resume() {
    std::unique_lock lock(mutex_);
    writing_ = !retired_ && (!inbox_.empty() || closure_);
    if (!writing_) return;
    lock.unlock();
    PostWriter();
  }

  void PostWriter() {
    services_.writers.Post([self = shared_from_this()] {
      try {
        self->Write();
      } catch (const std::exception& error) {
        self->EndStream(self->reply_.Fail(ToApiError(error)));
      }
    });
  }

  void Write() {
    std::unique_lock lock(mutex_);
    if (retired_) return;
    std::vector<Update> updates = std::exchange(inbox_, {});
    const std::optional<Closure> closure = closure_;
    lock.unlock();

    std::string events;
    for (Update& update : updates) {
      if (reply_.between_segments()) reply_.Begin(NextStyle());
      if (update.finish && update.finish->reason == FinishReason::kError) {
        const ApiError error = ToApiError(*update.finish, services_.executor.health());
        return EndStream(events + reply_.Fail(error));
      }
      if (update.finish) services_.metrics.RecordReply(1, update.usage.completion_tokens);
      events += reply_.Add(std::move(update));
    }
    if (closure) return EndStream(events + LastEvents(*closure));
    responder_->Write(std::move(events), [self = shared_from_this()] { self->Resume(); });
  }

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

  void EndStream(std::string events) {
    Retire();
    responder_->Write(std::move(events), nullptr);
    responder_->Close();
  }

  void Retire() {
    {
      const std::lock_guard lock(mutex_);
      retired_ = true;
      inbox_.clear();
    }
    owner_.Forget(secret_);
    services_.engine.Cancel(id_);
  }

  ResumableCalls& owner_;
  const CallServices services_;
  const InputReader reader_;
  const std::shared_ptr<HttpResponder> responder_;
  const std::string secret_ =
      MakeRequestId("");  // Not the request's id, which a client may choose.
  RequestId id_{};

  std::mutex input_mutex_;           // Keeps `styles_` in the order of the engine's queue.
  std::deque<SegmentStyle> styles_;  // Of the segments that have yet to begin.
  bool final_ = false;

  std::mutex mutex_;
  std::vector<Update> inbox_;
  std::optional<Closure> closure_;
  bool retired_ = false;
  bool writing_ = true;  // The head is unsent, or a writer is posted, running or waiting.

  SegmentedReply reply_;  // For that one writer.
};

ResumableCalls::ResumableCalls(const ApiContext& context, const CallServices& services,
                               TaskQueue& compilers)
    : context_(context), services_(services), compilers_(compilers) {}

void ResumableCalls::Open(const Field& body, std::string_view request_id, std::string_view epoch,
                          const std::shared_ptr<HttpResponder>& responder,
                          const HttpHeaders& headers) {
  InputChunk first;
  InputReader reader(body, request_id, context_, first);
  first.request.cache_salt.insert(0, epoch);
  services_.request_log.Record(request_id, {&first.request, 1});
  const auto call = std::make_shared<Call>(*this, std::move(reader), responder);
  Prepare({.chunk = std::move(first)}, responder, headers,
          [call, headers](InputMessage ready) { call->Start(std::move(*ready.chunk), headers); });
}

void ResumableCalls::Append(const std::string& secret, const Field& body,
                            const std::shared_ptr<HttpResponder>& responder,
                            const HttpHeaders& headers) {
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
    const ApiError error{503, "The server's queue is full (--max-num-queued-reqs). Try again."};
    return responder->Send(ErrorResponse(error, headers));
  }
  Prepare(std::move(message), responder, headers, [call, responder, headers](InputMessage ready) {
    responder->Send(AnswerToInput(call->Take(std::move(ready)), headers));
  });
}

void ResumableCalls::Prepare(InputMessage message, const std::shared_ptr<HttpResponder>& responder,
                             const HttpHeaders& headers, std::function<void(InputMessage)> next) {
  if (!message.chunk || !message.chunk->start_grammar) return next(std::move(message));
  compilers_.Post(
      [message = std::move(message), next = std::move(next), responder, headers]() mutable {
        try {
          message.chunk->request.grammar = message.chunk->start_grammar();
          next(std::move(message));
        } catch (const std::exception& error) {
          responder->Send(ErrorResponse(ToApiError(error), headers));
        }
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
