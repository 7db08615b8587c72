#include "server/generation_call.h"

#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "server/reply_pump.h"

namespace lockstep {
namespace {

struct ChoiceUpdate {
  int choice = 0;
  Update update;
};

class GenerationCall final : public ReplyPump<ChoiceUpdate> {
 public:
  GenerationCall(ReplyBuilder reply, Caller caller, const CallServices& services)
      : ReplyPump(std::move(caller), services.writers),
        services_(services),
        streamed_(reply.streamed()),
        reply_(std::move(reply)) {}

  void Start(std::vector<Request> choices) {
    caller().responder->OnDisconnect([this, self = shared_from_this()] { Cancel(); });
    Yield();
    for (int i = 0; i < Count(choices); ++i) {
      const auto listener = [this, self = shared_from_this(), i](Update update) {
        const bool urgent = streamed_ || update.finish;
        Push({i, std::move(update)}, urgent);
      };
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
  // Returns false, and cancels `id` too, if the call has been cancelled.
  bool Track(RequestId id) {
    std::unique_lock lock(submitted_mutex_);
    if (!cancelled_) {
      submitted_.push_back(id);
      return true;
    }
    lock.unlock();
    services_.engine.Cancel(id);
    return false;
  }

  void Cancel() {
    Stop();
    std::unique_lock lock(submitted_mutex_);
    cancelled_ = true;
    const std::vector<RequestId> ids = std::exchange(submitted_, {});
    lock.unlock();
    for (const RequestId id : ids) services_.engine.Cancel(id);
  }

  void Write(std::vector<ChoiceUpdate> items) override {
    std::string text;
    for (auto& [choice, update] : items) {
      const std::optional<ApiError> failure = services_.FailureIn(update);
      text += reply_.Add(choice, std::move(update));
      if (failure) return FailAfter(text, *failure);
    }
    if (!reply_.complete()) return streamed_ ? Stream(std::move(text)) : Yield();
    services_.metrics.RecordReply(reply_.n(), reply_.longest_choice());
    streamed_ ? EndStream(std::move(text)) : caller().Reply(std::move(text));
  }

  void Fail(const ApiError& error) override { FailAfter("", error); }

  // A stream's status waits for its first output, so a failure before that still gets its own.
  void FailAfter(const std::string& events, const ApiError& error) {
    Cancel();
    if (!streaming() && events.empty()) return caller().Fail(error);
    EndStream(events + reply_.Fail(error));
  }

  const CallServices services_;
  const bool streamed_;

  std::mutex submitted_mutex_;
  std::vector<RequestId> submitted_;
  bool cancelled_ = false;

  ReplyBuilder reply_;  // For the writer.
};

}  // namespace

void StartGeneration(Generation generation, Caller caller, const CallServices& services) {
  std::make_shared<GenerationCall>(std::move(generation.reply), std::move(caller), services)
      ->Start(std::move(generation.choices));
}

}  // namespace lockstep
