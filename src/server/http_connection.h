#pragma once

#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "server/body_budget.h"
#include "server/http.h"
#include "server/http_parser.h"
#include "server/stream.h"

namespace lockstep {

class HttpConnection;

// What a server's connections share. It outlives them and their responders.
struct ConnectionContext {
  HttpHandler* handler = nullptr;
  Seconds idle_timeout{};
  Seconds keep_alive_timeout{};
  BodyBudget bodies;
  std::function<void(std::function<void()>)> post;  // To the I/O thread, from any.
  std::function<void(const std::shared_ptr<HttpConnection>&)> on_close;
};

// One client, a request at a time. I/O thread only. A read stays pending while a request is being
// answered, which is how a disconnect is noticed before there is anything to write.
class HttpConnection : public std::enable_shared_from_this<HttpConnection> {
 public:
  HttpConnection(std::unique_ptr<Stream> stream, ConnectionContext& context);

  // One of these two follows.
  void Serve();
  void TurnAway(std::string why);

  // Makes the request under way, if there is one, the last.
  void Drain();
  void Drop();

 private:
  class Responder;

  enum class Phase { kIdle, kReceiving, kAnswering, kLingering, kClosed };

  struct Output {
    std::string data;
    std::function<void()> written;
    std::size_t sent = 0;
  };

  // For what the I/O thread does on this connection's behalf, which must not end the others.
  template <typename Step>
  void DropIfNoMemory(const Step& step);

  void AfterHandshake(std::function<void()> next);
  void AwaitRequest(Seconds patience);
  void Read();
  void OnRead(bool ok, std::size_t size);
  void Parse();
  void AwaitRest();
  void Refuse(int status, std::string_view message);
  void BeginAnswer();
  void Dispatch();

  // As in HttpResponder.
  void Send(HttpResponse response);
  void Open(const HttpResponse& head);
  void Write(std::string data, std::function<void()> written);
  void Close();

  std::string Head(const HttpResponse& response, std::string_view framing);
  void Enqueue(std::string data, std::function<void()> written);
  void Flush();
  void OnWritten(bool ok, std::size_t size);
  void EndResponse();
  void DropAfter(Seconds timeout);

  const std::unique_ptr<Stream> stream_;
  ConnectionContext& context_;
  const std::string peer_;

  Phase phase_ = Phase::kIdle;
  bool reading_ = false;
  bool draining_ = false;
  std::array<char, 16 << 10> arriving_;
  std::string input_;          // Not parsed yet.
  std::deque<Output> output_;  // The front is being written.

  // While a request arrives.
  std::optional<HttpParser> parser_;
  std::optional<BodyBudget::Share> body_share_;
  Seconds first_byte_{};

  // While it is answered.
  std::string method_;
  std::string target_;
  bool http10_ = false;
  bool keep_alive_ = false;
  std::function<void()> on_disconnect_;
};

}  // namespace lockstep
