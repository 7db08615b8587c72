#include "server/background_calls.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <utility>

#include "base/json.h"
#include "protocol/responses/responses.h"
#include "server/http/query.h"
#include "server/reply_pump.h"
#include "server/whole_reply.h"

namespace lockstep {
namespace {

// Stands in for the connection of a background response's generation.
class BackgroundResponder final : public HttpResponder {
 public:
  BackgroundResponder(std::shared_ptr<BackgroundResponse> response, ClientId client,
                      RequestMemory& memory)
      : response_(std::move(response)),
        counted_(response_->bytes()),
        share_(memory.Admit(client, counted_, /*evictable=*/false)) {}

  // The reply is a stream, so a whole body is an error that came before the first event.
  void Send(HttpResponse refusal) override {
    const Json body = ParseJson(refusal.body);
    response_->Fail({refusal.status, Field(body)["error"]["message"].RequiredString()});
  }

  void Open(HttpResponse /*head*/) override {}

  void Write(std::string data, std::function<void()> written) override {
    response_->Append(data);
    const std::int64_t bytes = response_->bytes();
    share_.Grow(bytes - std::exchange(counted_, bytes));
    written();
  }

  void Close() override { response_->Close(); }

  void Abort() override {
    response_->Fail({503, "The response outgrew --request-memory-bytes. Ask for a shorter one."});
  }

  void OnDisconnect(std::function<void()> callback) override {
    response_->OnCancel(std::move(callback));
  }

 private:
  const std::shared_ptr<BackgroundResponse> response_;
  std::int64_t counted_;  // Only the one writer of the reply changes it.
  RequestMemory::Share share_;
};

struct EventBatch {
  std::string text;
  bool last = false;
};

// Sends a background response's events to one connection, whose end leaves the response running.
class EventFollower final : public ReplyPump<EventBatch> {
 public:
  EventFollower(std::int64_t first_event, Caller caller, RequestMemory::Share share,
                TaskQueue& writers)
      : ReplyPump(std::move(caller), /*streamed=*/true, std::move(share), writers),
        to_skip_(first_event) {}

  void Start() { Begin(); }

  // One thread at a time.
  void Add(std::string_view events, bool last) {
    to_skip_ -= DropEvents(events, to_skip_);
    if (!events.empty() || last) Push({std::string(events), last}, std::ssize(events));
  }

 private:
  ReplyText Spell(EventBatch batch) override {
    if (batch.last) End();
    return std::move(batch.text);
  }

  std::int64_t to_skip_;
};

bool AsksForEvents(std::string_view query) {
  const std::string_view value = QueryParameter(query, "stream").value_or("false");
  if (value != "true" && value != "false") Field::At("stream").Refuse("must be true or false.");
  return value == "true";
}

std::int64_t FirstEventAskedFor(std::string_view query) {
  const std::string_view text = QueryParameter(query, "starting_after").value_or("-1");
  int after = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), after);
  if (error != std::errc() || end != text.data() + text.size() || after < -1) {
    Field::At("starting_after").Refuse("must be the `sequence_number` of an event.");
  }
  return std::int64_t{after} + 1;
}

[[noreturn]] void RefuseEvents() {
  Field::At("stream").Refuse("needs a response that was created with `background` and `stream`.");
}

}  // namespace

BackgroundCalls::~BackgroundCalls() {
  for (const Client& client : clients_) {
    for (const auto& response : client.responses->AllRunning()) response->Cancel();
  }
}

void BackgroundCalls::Start(const std::shared_ptr<BackgroundResponse>& response,
                            const Caller& caller,
                            const std::function<void(const Caller&)>& generate) {
  std::string queued = *response->Body();
  Caller stand_in = caller;
  stand_in.responder = std::make_shared<BackgroundResponder>(response, caller.client, memory_);
  generate(stand_in);
  response->Publish();
  try {
    response->streamed() ? Stream(response->id(), 0, caller)
                         : SendWholeReply(std::move(queued), caller, memory_, writers_);
  } catch (const Error&) {
    response->Cancel();  // Its client will never learn its id.
    throw;
  }
}

void BackgroundCalls::Retrieve(std::string_view id, std::string_view query, const Caller& caller) {
  if (AsksForEvents(query)) return Stream(id, FirstEventAskedFor(query), caller);
  ResponseStore& store = *clients_[ToIndex(caller.client)].responses;
  SendWholeReply(GetResponse(id, store), caller, memory_, writers_);
}

void BackgroundCalls::Stream(std::string_view id, std::int64_t first_event, const Caller& caller) {
  ResponseStore& store = *clients_[ToIndex(caller.client)].responses;
  const auto follower = std::make_shared<EventFollower>(
      first_event, caller, memory_.Admit(caller.client, sizeof(EventFollower)), writers_);
  const auto listener = [weak = std::weak_ptr(follower)](std::string_view events, bool last) {
    const auto connected = weak.lock();
    if (connected) connected->Add(events, last);
    return connected != nullptr;
  };
  const std::shared_ptr<BackgroundResponse> running = store.Running(id);
  if (running && !running->streamed()) RefuseEvents();
  if (!running || !running->Follow(listener)) {
    const auto stored = store.Get(id, "response_id");
    if (stored->events.empty()) RefuseEvents();
    follower->Add(stored->events, /*last=*/true);
  }
  follower->Start();
}

}  // namespace lockstep
