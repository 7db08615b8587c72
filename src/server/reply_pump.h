#pragma once

#include <cstdint>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "protocol/api_error.h"
#include "protocol/replies/reply_text.h"
#include "server/caller.h"
#include "server/reply_outlet.h"
#include "server/request_memory.h"
#include "server/task_queue.h"

namespace lockstep {

// A writer makes this much text in one turn, which takes about a millisecond.
inline constexpr std::size_t kSliceBytes = 64 << 10;

// Carries what the engine says of one request to its caller. The engine's thread only appends to an
// inbox. One writer at a time turns some of it into a slice of text, and then waits for the socket.
// So replies take turns whatever their size, and while a client does not read, its tokens pile up
// as records and not as text. All that waits counts towards the request's share of memory.
template <typename Item>
class ReplyPump : public std::enable_shared_from_this<ReplyPump<Item>> {
 public:
  virtual ~ReplyPump() = default;

 protected:
  // Borrows `writers`.
  ReplyPump(Caller caller, bool streamed, RequestMemory::Share share, TaskQueue& writers)
      : writers_(writers), share_(std::move(share)), outlet_(std::move(caller), streamed) {}

  // The writer calls the next four methods. It takes all of a returned text before it calls again.
  virtual ReplyText Spell(Item item) = 0;
  // The events that end a stream early.
  virtual ReplyText SpellFailure(const ApiError& /*error*/) { return {}; }
  // kept_bytes is the memory that Spell has kept of the items. Discard frees it, and is the last
  // call.
  virtual std::int64_t kept_bytes() const { return 0; }
  virtual void Discard() {}

  // Ends the engine's work for the request. Any thread, and perhaps more than once.
  virtual void Cancel() {}

  // Spell calls this to end the reply with the text that it returns, and then with `failure` if
  // that is set.
  void End(std::optional<ApiError> failure = std::nullopt) {
    ended_ = true;
    failure_ = std::move(failure);
  }

  RequestMemory::Share& share() { return share_; }

  // Lets the writer begin. With any `headers`, the head of the reply goes out at once, and so it
  // does if the stream is to be kept alive while it waits.
  void Begin(HttpHeaders headers = {}) {
    outlet_.caller().responder->OnDisconnect([self = this->shared_from_this()] { self->Stop(); });
    const bool kept_alive = outlet_.streamed() && outlet_.caller().responder->keeps_events_alive();
    if (!headers.empty() || kept_alive) outlet_.Open(std::move(headers));
    share_.OnEviction([weak = this->weak_from_this()] {
      if (const auto self = weak.lock()) self->writers_.Post([self] { self->Evict(); });
    });
    Yield(/*more=*/false);
  }

  // Queues an item, which holds `bytes` of memory. An item that is not urgent can wait for later
  // ones. Any thread may call it.
  void Push(Item item, std::int64_t bytes, bool urgent = true) {
    constexpr std::size_t kMostWaiting = 256;
    bytes += std::int64_t{sizeof(Item)};
    share_.Grow(bytes);
    std::unique_lock lock(mutex_);
    if (stopped_) return;
    inbox_.emplace_back(std::move(item), bytes);
    if ((!urgent && inbox_.size() < kMostWaiting) || std::exchange(writing_, true)) return;
    lock.unlock();
    PostTurn();
  }

 private:
  // Drops the items that wait, and all later ones. Any thread.
  void Stop() {
    {
      const std::lock_guard lock(mutex_);
      stopped_ = true;
      inbox_.clear();
    }
    Cancel();
  }

  // Ends a turn. Wakes no writer if the client is ahead of the engine, as it nearly always is.
  void Yield(bool more) {
    std::unique_lock lock(mutex_);
    writing_ = !stopped_ && (more || !inbox_.empty());
    if (!writing_) return;
    lock.unlock();
    PostTurn();
  }

  void PostTurn() {
    writers_.Post([self = this->shared_from_this()] { self->TakeTurn(); }, outlet_.caller().client);
  }

  void TakeTurn() {
    const std::lock_guard lock(writer_mutex_);
    if (closed_) return;
    try {
      Send(MakeSlice());
    } catch (const std::exception& error) {
      CutOff(ToApiError(error));
    }
  }

  std::string MakeSlice() {
    constexpr int kMostItems = 4096;  // Those of a whole reply give no text until the last.
    std::string slice;
    for (int items = 0; items < kMostItems; ++items) {
      text_.TakeInto(slice, kSliceBytes);
      if (!text_.empty() || ended_) break;
      std::unique_lock lock(mutex_);
      if (inbox_.empty()) break;
      auto [item, bytes] = std::move(inbox_.front());
      inbox_.pop_front();
      lock.unlock();
      writer_bytes_ += bytes;
      text_ = Spell(std::move(item));
    }
    if (text_.empty()) text_ = {};
    const std::int64_t buffered =
        kept_bytes() + static_cast<std::int64_t>(text_.held_bytes() + slice.size());
    share_.Grow(buffered - std::exchange(writer_bytes_, buffered));
    return slice;
  }

  void Send(std::string slice) {
    const auto self = this->shared_from_this();
    const bool more = !text_.empty();
    if (!more && ended_) return Close(std::move(slice));
    if (slice.empty()) return Yield(more);
    within_text_ = more;
    outlet_.Write(std::move(slice), [self, more] { self->Yield(more); });
  }

  // It retires first, so that a client that has read the end finds the request gone.
  void Close(std::string slice) {
    const bool fails_whole = failure_ && slice.empty() && !outlet_.opened();
    if (failure_ && !fails_whole) slice += SpellFailure(*failure_).TakeAll();
    Retire();
    if (fails_whole) return outlet_.caller().Fail(*failure_);
    // The callback keeps the share until the socket has the slice.
    outlet_.WriteLast(std::move(slice), [self = this->shared_from_this()] {});
  }

  void Evict() {
    const std::lock_guard lock(writer_mutex_);
    if (closed_) return;
    CutOff({503,
            "Requests and unsent replies exceed --request-memory-bytes, and this one was the "
            "largest. Stream it and read it as it comes, or ask for fewer choices or "
            "log-probabilities."});
  }

  // An error cannot be sent after half of an event or of a body, so the connection is then dropped.
  void CutOff(const ApiError& error) {
    text_ = {};
    failure_ = error;
    if (!within_text_) return Close("");
    outlet_.caller().responder->Abort();
    Retire();
  }

  void Retire() {
    closed_ = true;
    Stop();
    Discard();
  }

  TaskQueue& writers_;
  RequestMemory::Share share_;

  std::mutex mutex_;
  std::deque<std::pair<Item, std::int64_t>> inbox_;
  bool stopped_ = false;
  bool writing_ =
      true;  // A turn is posted, running or waiting for the socket, or Begin is to come.

  std::mutex writer_mutex_;  // For all that follows, since an eviction waits for no socket.
  ReplyOutlet outlet_;
  ReplyText text_;
  std::int64_t writer_bytes_ = 0;  // What the share counts for all but the inbox.
  bool within_text_ = false;       // The last slice ended inside a text.
  bool ended_ = false;
  std::optional<ApiError> failure_;
  bool closed_ = false;
};

}  // namespace lockstep
