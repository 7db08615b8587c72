#include "protocol/responses/background_response.h"

#include <algorithm>
#include <limits>
#include <utility>

#include <fmt/format.h>

#include "base/check.h"
#include "protocol/replies/json_writer.h"
#include "protocol/responses/responses_format.h"

namespace lockstep {
namespace {

constexpr std::string_view kEndOfEvent = "\n\n";

}  // namespace

BackgroundResponse::BackgroundResponse(StoredResponse record, std::shared_ptr<ResponseStore> store,
                                       bool streamed)
    : id_(record.id),
      store_(std::move(store)),
      streamed_(streamed),
      history_bytes_(Measure(record.messages).memory_bytes + std::ssize(record.configuration)),
      record_(std::move(record)) {
  record_.background = true;
}

void BackgroundResponse::Describe(std::string object) {
  const std::lock_guard lock(mutex_);
  description_ = std::move(object);
  Emit(EventOf("response.created", BodyWith("queued")), /*last=*/false);
}

void BackgroundResponse::SetResult(std::string body) {
  const std::lock_guard lock(mutex_);
  if (!ended_) result_ = std::move(body);
}

void BackgroundResponse::OnCancel(std::function<void()> stop) {
  std::unique_lock lock(mutex_);
  if (!ended_) {
    stop_ = std::move(stop);
    return;
  }
  lock.unlock();
  stop();
}

// The last events wait for Close, so that a client that has read them finds the response stored.
void BackgroundResponse::Append(std::string_view text) {
  const std::lock_guard lock(mutex_);
  started_ = true;
  if (ended_ || !streamed_) return;
  const std::size_t searched = std::max<std::size_t>(unsent_.size(), 1) - 1;
  unsent_ += text;
  const std::size_t found = std::string_view(unsent_).substr(searched).rfind(kEndOfEvent);
  if (result_ || found == std::string_view::npos) return;
  const std::size_t whole = searched + found + kEndOfEvent.size();
  Emit(std::string_view(unsent_).substr(0, whole), /*last=*/false);
  unsent_.erase(0, whole);
}

void BackgroundResponse::Close() {
  std::unique_lock lock(mutex_);
  if (ended_) return;
  CHECK(result_.has_value(), "the stream of {} ended without a result", id_);
  stop_ = nullptr;
  End(std::move(*result_), std::exchange(unsent_, {}), std::move(lock));
}

void BackgroundResponse::Fail(const ApiError& error) {
  std::unique_lock lock(mutex_);
  if (ended_) return;
  const std::string body = BodyWith("failed", &error);
  stop_ = nullptr;
  End(body, EventOf("response.failed", body), std::move(lock));
}

void BackgroundResponse::Cancel() {
  std::unique_lock lock(mutex_);
  if (ended_) return;
  const std::string body = BodyWith("cancelled");
  End(body, EventOf("response.incomplete", body), std::move(lock));
}

void BackgroundResponse::Publish() {
  const std::lock_guard lock(mutex_);
  if (!ended_) store_->PutRunning(id_, shared_from_this());
}

std::optional<std::string> BackgroundResponse::Body() const {
  const std::lock_guard lock(mutex_);
  if (ended_) return std::nullopt;
  return BodyWith(started_ ? "in_progress" : "queued");
}

// Listeners that have left are dropped here too, since a queued response has no events to do that.
bool BackgroundResponse::Follow(const Listener& listener) {
  const std::lock_guard lock(mutex_);
  if (ended_) return false;
  Emit("", /*last=*/false);
  if (listener(record_.events, /*last=*/false)) listeners_.push_back(listener);
  return true;
}

std::int64_t BackgroundResponse::bytes() const {
  const std::lock_guard lock(mutex_);
  if (ended_) return 0;
  return history_bytes_ + std::ssize(description_) + std::ssize(record_.events) +
         std::ssize(unsent_) + (result_ ? std::ssize(*result_) : 0);
}

std::string BackgroundResponse::BodyWith(std::string_view status, const ApiError* error) const {
  std::string body =
      WriteObject([&](JsonWriter& json) { WriteResponseState(status, error, json); });
  body.back() = ',';
  return body.append(description_, 1);
}

std::string BackgroundResponse::EventOf(std::string_view type, std::string_view body) const {
  std::string_view earlier = record_.events;
  const std::string data = WriteObject([&](JsonWriter& json) {
    json.Key("type").String(type);
    json.Key("sequence_number").Int(DropEvents(earlier, std::numeric_limits<std::int64_t>::max()));
    json.Key("response").Raw(body);
  });
  return fmt::format("event: {}\ndata: {}{}", type, data, kEndOfEvent);
}

void BackgroundResponse::Emit(std::string_view events, bool last) {
  if (!streamed_) return;
  record_.events += events;
  std::erase_if(listeners_, [&](const Listener& listener) { return !listener(events, last); });
}

// The store gets the response before any listener gets its last event.
void BackgroundResponse::End(std::string body, std::string_view events,
                             std::unique_lock<std::mutex> lock) {
  ended_ = true;
  record_.body = std::move(body);
  if (streamed_) record_.events += events;
  store_->Put(std::move(record_));
  const std::vector<Listener> listeners = std::exchange(listeners_, {});
  const std::function<void()> stop = std::exchange(stop_, nullptr);
  lock.unlock();
  for (const Listener& listener : listeners) listener(events, /*last=*/true);
  if (stop) stop();
}

std::int64_t DropEvents(std::string_view& events, std::int64_t count) {
  std::int64_t dropped = 0;
  for (; dropped < count; ++dropped) {
    const std::size_t end = events.find(kEndOfEvent);
    if (end == std::string_view::npos) break;
    events.remove_prefix(end + kEndOfEvent.size());
  }
  return dropped;
}

}  // namespace lockstep
