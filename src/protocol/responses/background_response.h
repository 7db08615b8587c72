#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/api_error.h"
#include "protocol/responses/response_store.h"

namespace lockstep {

// A response that is generated without a connection. Its client finds it in the store: first as one
// that is running, and from its end on as one that is stored. Any thread.
class BackgroundResponse : public std::enable_shared_from_this<BackgroundResponse> {
 public:
  // Gets whole events, in order, and returns false once it wants no more. It must not block.
  using Listener = std::function<bool(std::string_view events, bool last)>;

  // `record` lacks only its body and its events, which are kept if the response is `streamed`.
  BackgroundResponse(StoredResponse record, std::shared_ptr<ResponseStore> store, bool streamed);

  const std::string& id() const { return id_; }
  bool streamed() const { return streamed_; }

  // The format calls Describe first, with the object of a response that has no output yet, less its
  // `status` and `error`. That makes the stream's first event. It calls SetResult with the final
  // body, before it gives out the event that holds it.
  void Describe(std::string object);
  void SetResult(std::string body);

  // The generation calls these. Append takes its stream in pieces of any size.
  void OnCancel(std::function<void()> stop);
  void Append(std::string_view text);
  void Close();
  void Fail(const ApiError& error);

  // Lets the client find the response. Call it once the generation has been admitted.
  void Publish();

  // Stops the generation and drops its output, unless the response has ended.
  void Cancel();

  // Both give nothing once the response has ended, and so is in the store. A listener first gets
  // all the events so far.
  std::optional<std::string> Body() const;
  bool Follow(const Listener& listener);

  // About how much memory the response holds.
  std::int64_t bytes() const;

 private:
  std::string BodyWith(std::string_view status, const ApiError* error = nullptr) const;
  std::string EventOf(std::string_view type, std::string_view body) const;
  void Emit(std::string_view events, bool last);
  void End(std::string body, std::string_view events, std::unique_lock<std::mutex> lock);

  const std::string id_;
  const std::shared_ptr<ResponseStore> store_;
  const bool streamed_;
  const std::int64_t history_bytes_;

  mutable std::mutex mutex_;
  StoredResponse record_;
  std::string description_;
  std::optional<std::string> result_;
  std::string unsent_;  // The part of the stream that listeners have not had yet.
  std::vector<Listener> listeners_;
  std::function<void()> stop_;
  bool started_ = false;
  bool ended_ = false;
};

// Drops up to `count` whole events from the front of `events`. Returns how many it dropped.
std::int64_t DropEvents(std::string_view& events, std::int64_t count);

}  // namespace lockstep
