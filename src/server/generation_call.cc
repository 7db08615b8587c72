#include "server/generation_call.h"

#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace lockstep {
namespace {

// Carries one request's updates from the engine to its client. The engine's thread only appends
// to the inbox. A writer empties it, and then waits for the socket: while a client does not read,
// its tokens pile up as records, which max_tokens bounds, and not as text.
class GenerationCall : public std::enable_shared_from_this<GenerationCall> {
 public:
  GenerationCall(ReplyBuilder reply, std::shared_ptr<HttpResponder> responder, HttpHeaders headers,
                 const CallServices& services)
      : services_(services),
        responder_(std::move(responder)),
        streamed_(reply.streamed()),
        reply_(std::move(reply)),
        headers_(std::move(headers)) {}

  void Start(std::vector<Request> choices) {
    const auto self = shared_from_this();
    responder_->OnDisconnect([self] { self->Cancel(); });
    for (int i = 0; i < Count(choices); ++i) {
      const auto listener = [self, i](Update update) { self->Receive(i, std::move(update)); };
      try {
        const RequestId id = services_.engine.Submit(std::move(choices[i]), listener);
        services_.backlog.Add();
        if (!Track(id)) return;
      } catch (const std::exception& error) {
        return listener({.finish = Finish{.reason = FinishReason::kError, .error = error.what()}});
      }
    }
  }

 private:
  struct Arrival {
    int choice = 0;
    Update update;
  };

  // Returns false, and cancels `id` too, if the call has been cancelled.
  bool Track(RequestId id) {
    std::unique_lock lock(mutex_);
    if (!cancelled_) {
      submitted_.push_back(id);
      return true;
    }
    lock.unlock();
    services_.engine.Cancel(id);
    return false;
  }

  void Cancel() {
    std::unique_lock lock(mutex_);
    cancelled_ = true;
    inbox_.clear();
    const std::vector<RequestId> ids = std::exchange(submitted_, {});
    lock.unlock();
    for (const RequestId id : ids) services_.engine.Cancel(id);
  }

  void Receive(int choice, Update update) {
    std::unique_lock lock(mutex_);
    if (cancelled_) return;
    const bool urgent = streamed_ || update.finish;
    inbox_.push_back({choice, std::move(update)});
    if (!urgent || std::exchange(writing_, true)) return;
    lock.unlock();
    PostWriter();
  }

  void PostWriter() {
    services_.writers.Post([self = shared_from_this()] {
      try {
        self->Write();
      } catch (const std::exception& error) {
        self->Fail(ToApiError(error), "");
      }
    });
  }

  // Ends the writer's turn if there is nothing to take.
  std::vector<Arrival> TakeArrivals() {
    const std::lock_guard lock(mutex_);
    writing_ = !inbox_.empty();
    return std::exchange(inbox_, {});
  }

  void Write() {
    std::vector<Arrival> arrivals = TakeArrivals();
    if (arrivals.empty()) return;
    std::string text;
    for (auto& [choice, update] : arrivals) {
      if (update.finish && update.finish->reason == FinishReason::kError) {
        return Fail(ToApiError(*update.finish, services_.executor.health()), text);
      }
      text += reply_.Add(choice, std::move(update));
    }
    if (reply_.complete()) services_.metrics.RecordReply(reply_.n(), reply_.longest_choice());
    if (streamed_) return Stream(std::move(text), reply_.complete());
    if (!reply_.complete()) return PostWriter();
    responder_->Send({.headers = std::move(headers_), .body = std::move(text)});
  }

  // The status waits for the first output, so that an early failure can still be a 500.
  void Stream(std::string events, bool last) {
    if (!std::exchange(opened_, true)) {
      headers_.emplace_back("cache-control", "no-cache");
      responder_->Open(
          {.content_type = "text/event-stream; charset=utf-8", .headers = std::move(headers_)});
    }
    if (last) {
      responder_->Write(std::move(events), nullptr);
      responder_->Close();
    } else {
      responder_->Write(std::move(events), [self = shared_from_this()] { self->Resume(); });
    }
  }

  // Spares a writer the waking if the client is ahead of the engine, as it nearly always is.
  void Resume() {
    std::unique_lock lock(mutex_);
    writing_ = !inbox_.empty();
    if (!writing_) return;
    lock.unlock();
    PostWriter();
  }

  // `events` came before the failure.
  void Fail(const ApiError& error, const std::string& events) {
    Cancel();
    if (opened_) return Stream(events + reply_.Fail(error), /*last=*/true);
    responder_->Send(ErrorResponse(error, std::move(headers_), reply_.error_style()));
  }

  const CallServices services_;
  const std::shared_ptr<HttpResponder> responder_;
  const bool streamed_;

  std::mutex mutex_;
  std::vector<RequestId> submitted_;
  std::vector<Arrival> inbox_;
  bool cancelled_ = false;
  bool writing_ = false;  // A writer is posted, running, or waiting for the socket.

  // For that one writer.
  ReplyBuilder reply_;
  HttpHeaders headers_;
  bool opened_ = false;
};

}  // namespace

void StartGeneration(Generation generation, std::shared_ptr<HttpResponder> responder,
                     HttpHeaders headers, const CallServices& services) {
  std::make_shared<GenerationCall>(std::move(generation.reply), std::move(responder),
                                   std::move(headers), services)
      ->Start(std::move(generation.choices));
}

ApiError ToApiError(const Finish& finish, const ExecutorHealth& health) {
  ApiError error = ToApiError(finish);
  if (health.state == ExecutorHealth::State::kFailed) error.status = 503;
  return error;
}

HttpResponse ErrorResponse(const ApiError& error, HttpHeaders headers, ErrorStyle style) {
  if (error.status == 503) headers.emplace_back("retry-after", "5");
  return {.status = error.status, .headers = std::move(headers), .body = ErrorBody(error, style)};
}

}  // namespace lockstep
