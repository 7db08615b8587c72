#include "server/generation_call.h"

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "server/reply_pump.h"

namespace lockstep {
namespace {

struct ChoiceUpdate {
  int choice = 0;
  Update update;
};

std::int64_t NewGroup() {
  static std::atomic<std::int64_t> last = 0;
  return ++last;
}

// How far one choice has come when another fails depends on drafts and on the other requests. So a
// failure waits until nothing that the client would see can change: a stream's choices all run to
// their ends, and the error is that of the first choice by index.
class GenerationCall final : public ReplyPump<ChoiceUpdate> {
 public:
  GenerationCall(ReplyBuilder reply, RequestMemory::Share share, Caller caller,
                 const CallServices& services)
      : ReplyPump(std::move(caller), reply.streamed(), std::move(share), services.writers),
        services_(services),
        streamed_(reply.streamed()),
        reply_(std::move(reply)) {}

  void Start(const Choices& choices) {
    for (int i = 0; i < choices.size(); ++i) unfinished_.insert(unfinished_.end(), i);
    Begin();
    const std::int64_t group = NewGroup();
    for (int i = 0; i < choices.size(); ++i) {
      const auto listener = [this, self = shared_from_this(), i](Update update) {
        const bool urgent = streamed_ || update.finish;
        const std::int64_t bytes = BytesOf(update);
        Push({i, std::move(update)}, bytes, urgent);
      };
      try {
        Request request = choices[i];
        request.group = group;
        // The first update, which has a token or the end, takes the prompt out of the queue.
        auto queued = services_.backlog.QueuePrompt(Count(request.prompt.tokens));
        const RequestId id = services_.engine.Submit(
            std::move(request), [listener, queued = std::move(queued)](Update update) mutable {
              queued.reset();
              listener(std::move(update));
            });
        services_.backlog.Add();
        if (!Track(id)) return;
      } catch (const std::exception& error) {
        listener({.finish = Finish{.reason = FinishReason::kError, .error = error.what()}});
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

  void Cancel() override {
    std::unique_lock lock(submitted_mutex_);
    cancelled_ = true;
    const std::vector<RequestId> ids = std::exchange(submitted_, {});
    lock.unlock();
    if (all_finished_) return;
    for (const RequestId id : ids) services_.engine.Cancel(id);
  }

  ReplyText Spell(ChoiceUpdate item) override {
    auto& [choice, update] = item;
    if (auto error = services_.FailureIn(update); error && !(failure_ && failed_choice_ < choice)) {
      failure_ = std::move(error);
      failed_choice_ = choice;
    }
    if (update.finish) unfinished_.erase(choice);
    ReplyText text = reply_->Add(choice, std::move(update));
    if (unfinished_.empty()) {
      all_finished_ = true;
      if (!failure_) services_.metrics.RecordReply(reply_->n(), reply_->longest_choice());
      End(failure_);
    } else if (failure_ && !streamed_ && *unfinished_.begin() > failed_choice_) {
      End(failure_);
    }
    return text;
  }

  ReplyText SpellFailure(const ApiError& error) override { return reply_->Fail(error); }
  std::int64_t kept_bytes() const override { return reply_->output_bytes(); }
  void Discard() override { reply_.reset(); }

  const CallServices services_;
  const bool streamed_;

  std::mutex submitted_mutex_;
  std::vector<RequestId> submitted_;
  bool cancelled_ = false;
  std::atomic<bool> all_finished_ = false;

  // For the writer.
  std::optional<ReplyBuilder> reply_;
  std::set<int> unfinished_;
  std::optional<ApiError> failure_;
  int failed_choice_ = 0;
};

}  // namespace

void StartGeneration(Generation generation, RequestMemory::Share share, Caller caller,
                     const CallServices& services) {
  std::make_shared<GenerationCall>(std::move(generation.reply), std::move(share), std::move(caller),
                                   services)
      ->Start(generation.choices);
}

}  // namespace lockstep
