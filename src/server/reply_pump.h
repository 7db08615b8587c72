#pragma once

#include <exception>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "protocol/api_error.h"
#include "server/caller.h"
#include "server/task_queue.h"

namespace lockstep {

// Carries what the engine says of one request to its caller. The engine's thread only appends to an
// inbox. One writer at a time empties it, and then waits for the socket: while a client does not
// read, its tokens pile up as records, which max_tokens bounds, and not as text.
//
// Whoever creates it has the writer's first turn. A turn ends with Yield or Stream, and the last
// with EndStream or a whole response.
template <typename Item>
class ReplyPump : public std::enable_shared_from_this<ReplyPump<Item>> {
 public:
  virtual ~ReplyPump() = default;

 protected:
  // Borrows `writers`.
  ReplyPump(Caller caller, TaskQueue& writers) : caller_(std::move(caller)), writers_(writers) {}

  // A turn, with at least one item. If it throws, the turn goes on with Fail.
  virtual void Write(std::vector<Item> items) = 0;
  virtual void Fail(const ApiError& error) = 0;

  const Caller& caller() const { return caller_; }

  // Any thread. An item that is not urgent can wait for one that is.
  void Push(Item item, bool urgent = true) {
    std::unique_lock lock(mutex_);
    if (stopped_) return;
    inbox_.push_back(std::move(item));
    if (!urgent || std::exchange(writing_, true)) return;
    lock.unlock();
    PostWriter();
  }

  // Any thread. Drops the items that wait, and all later ones.
  void Stop() {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    inbox_.clear();
  }

  // The rest is for whoever has the turn.

  // Wakes no writer if the client is ahead of the engine, as it nearly always is.
  void Yield() {
    std::unique_lock lock(mutex_);
    writing_ = !inbox_.empty();
    if (!writing_) return;
    lock.unlock();
    PostWriter();
  }

  bool streaming() const { return streaming_; }

  // Sends the head of a stream of events, unless that has been done.
  void BeginStream(HttpHeaders headers = {}) {
    if (std::exchange(streaming_, true)) return;
    headers.emplace_back("cache-control", "no-cache");
    caller_.Open(
        {.content_type = "text/event-stream; charset=utf-8", .headers = std::move(headers)});
  }

  void Stream(std::string events) {
    BeginStream();
    caller_.responder->Write(std::move(events),
                             [self = this->shared_from_this()] { self->Yield(); });
  }

  void EndStream(std::string events) {
    BeginStream();
    caller_.responder->Write(std::move(events), nullptr);
    caller_.responder->Close();
  }

 private:
  void PostWriter() {
    writers_.Post([self = this->shared_from_this()] {
      std::unique_lock lock(self->mutex_);
      if (self->stopped_) return;
      std::vector<Item> items = std::exchange(self->inbox_, {});
      lock.unlock();
      try {
        self->Write(std::move(items));
      } catch (const std::exception& error) {
        self->Fail(ToApiError(error));
      }
    });
  }

  const Caller caller_;
  TaskQueue& writers_;

  std::mutex mutex_;
  std::vector<Item> inbox_;
  bool stopped_ = false;
  bool writing_ = true;  // Someone has the turn: posted, running, or waiting for the socket.

  bool streaming_ = false;
};

}  // namespace lockstep
