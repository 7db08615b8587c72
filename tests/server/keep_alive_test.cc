#include <algorithm>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include <gtest/gtest.h>

#include "server/http/http_connection.h"

namespace lockstep {
namespace {

// What a client has read, and the server's pending work and alarm. The test is the clock.
struct Wire {
  void Settle() {
    for (; !tasks.empty(); tasks.pop_front()) tasks.front()();
  }

  // What the client gets during a long silence.
  std::string Wait() {
    Settle();
    received.clear();
    if (const auto ring = std::exchange(alarm, nullptr)) ring();
    Settle();
    return received;
  }

  std::string request = "POST / HTTP/1.0\r\n\r\n";
  std::string received;
  std::deque<std::function<void()>> tasks;
  std::function<void()> alarm;
};

class WireStream final : public Stream {
 public:
  explicit WireStream(Wire& wire) : wire_(wire) {}

  std::string peer() const override { return "-"; }
  void Handshake(Done done) override { Complete(std::move(done), 0); }
  void Read(std::span<char> buffer, Done done) override {
    if (wire_.request.empty()) return;
    std::ranges::copy(wire_.request, buffer.begin());
    Complete(std::move(done), std::exchange(wire_.request, {}).size());
  }
  void Write(std::string_view data, Done done) override {
    wire_.received += data;
    Complete(std::move(done), data.size());
  }
  void FinishSending(Done /*done*/) override {}
  void Close() override { CancelAlarm(); }
  void SetAlarm(Seconds /*delay*/, std::function<void()> ring) override {
    wire_.alarm = std::move(ring);
  }
  void CancelAlarm() override { wire_.alarm = nullptr; }

 private:
  void Complete(Done done, std::size_t bytes) {
    wire_.tasks.emplace_back([done = std::move(done), bytes] { done(true, bytes); });
  }

  Wire& wire_;
};

// A connection on which one request awaits its response.
class KeepAlive : public testing::Test, public HttpHandler {
 protected:
  KeepAlive() {
    connection->Serve();
    wire.Settle();
  }

  void Handle(HttpRequest /*request*/, std::shared_ptr<HttpResponder> given) override {
    responder = std::move(given);
  }
  HttpResponse Refuse(const HttpRequest& /*request*/, int status,
                      std::string_view /*message*/) override {
    return {status};
  }
  void Record(const HttpAccess& /*access*/) override {}

  Wire wire;
  ConnectionContext context{
      .handler = this,
      .event_interval = Seconds(1),
      .bodies = BodyBudget(1),
      .answers = AnswerQuota(16, 1),
      .post = [this](std::function<void()> task) { wire.tasks.push_back(std::move(task)); },
      .on_close = [](const auto& /*connection*/) {},
      .on_buffered = [] {}};
  std::shared_ptr<HttpConnection> connection =
      std::make_shared<HttpConnection>(std::make_unique<WireStream>(wire), context);
  std::shared_ptr<HttpResponder> responder;
};

TEST_F(KeepAlive, CommentsComeOnlyBetweenEvents) {
  responder->Open({.content_type = "text/event-stream"});
  EXPECT_EQ(wire.Wait(), ": keep-alive\n\n");
  EXPECT_EQ(wire.Wait(), ": keep-alive\n\n");
  responder->Write("data: {\"half\":", nullptr);
  EXPECT_EQ(wire.Wait(), "");
  responder->Write("1}\n\n", nullptr);
  EXPECT_EQ(wire.Wait(), ": keep-alive\n\n");
  responder->Close();
  EXPECT_EQ(wire.Wait(), "");
}

TEST_F(KeepAlive, ABodyOfJsonGetsNone) {
  responder->Open({});
  EXPECT_EQ(wire.Wait(), "");
}

}  // namespace
}  // namespace lockstep
