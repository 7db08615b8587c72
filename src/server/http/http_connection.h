#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "server/http/answer_quota.h"
#include "server/http/body_budget.h"
#include "server/http/http.h"
#include "server/http/http_parser.h"
#include "server/http/stream.h"

namespace lockstep {

class HttpConnection;

// What a server's connections share. It outlives them and their responders.
struct ConnectionContext {
  HttpHandler* handler = nullptr;
  Seconds idle_timeout{};
  Seconds keep_alive_timeout{};
  const std::optional<Seconds> event_interval;  // See HttpOptions. Any thread may read it.
  BodyBudget bodies;
  AnswerQuota answers;
  std::size_t buffered_bytes = 0;                   // The sum over all connections.
  std::function<void(std::function<void()>)> post;  // To the I/O thread, from any.
  std::function<void(const std::shared_ptr<HttpConnection>&)> on_close;
  // Called after `buffered_bytes` has grown. It may drop connections, including the calling one.
  std::function<void()> on_buffered;
  // Tries to end another upload of this connection's client. Returns whether it did.
  std::function<bool(const HttpConnection&)> make_room_for_body;
};

// One client, a request at a time. I/O thread only. A read stays pending while a request is being
// answered, which is how a disconnect is noticed before there is anything to write.
class HttpConnection : public std::enable_shared_from_this<HttpConnection> {
 public:
  HttpConnection(std::unique_ptr<Stream> stream, ConnectionContext& context);

  // Call one of these two after construction.
  void Serve();
  void TurnAway(std::string why);

  // Makes the request under way, if there is one, the last.
  void Drain();
  void Drop();
  // Answers an upload with a 503, which frees its share of the bodies' budget.
  void RefuseUpload();

  // The client's address, without the port.
  std::string_view address() const;
  // Whether the server is waiting for the client: no request has arrived whole, or the last has
  // been answered.
  bool awaits_client() const { return phase_ != Phase::kAnswering && phase_ != Phase::kClosed; }
  // When the connection's present wait began.
  Seconds waiting_since() const { return waiting_since_; }
  // The memory that it holds for its client, less what other budgets cover.
  std::size_t buffered_bytes() const { return buffered_bytes_; }
  // The share of the request that is arriving, or null.
  const BodyBudget::Share* upload() const { return body_share_.get(); }

 private:
  class Responder;

  enum class Phase { kIdle, kReceiving, kAnswering, kLingering, kClosed };

  struct Output {
    std::string data;
    std::function<void()> written;
    std::size_t sent = 0;
  };

  // Runs `step`. If memory runs out, it drops this connection, and the others go on.
  template <typename Step>
  void DropIfNoMemory(const Step& step);

  void AfterHandshake(std::function<void()> next);
  void AwaitRequest(Seconds patience);
  void Read();
  void OnRead(bool ok, std::size_t size);
  void Parse();
  bool ChargeBody();
  void AwaitRest();
  void Refuse(int status, std::string_view message);
  void BeginAnswer();
  void Dispatch();

  // These implement HttpResponder's methods.
  void Send(HttpResponse response);
  void Open(const HttpResponse& head);
  void Write(std::string data, std::function<void()> written);
  void Close();

  std::string Head(const HttpResponse& response, std::string_view framing);
  void Enqueue(std::string data, std::function<void()> written);
  void Flush();
  void OnWritten(bool ok, std::size_t size);
  void AwaitOutput();
  void EndResponse();
  void ReleaseQuota();
  void DropAfter(Seconds timeout);
  void CountBuffers();

  const std::unique_ptr<Stream> stream_;
  ConnectionContext& context_;
  const std::string peer_;

  Phase phase_ = Phase::kIdle;
  bool reading_ = false;
  bool draining_ = false;
  Seconds waiting_since_ = SteadyNow();
  std::size_t buffered_bytes_ = 0;
  std::vector<char> arriving_;
  std::string input_;          // Not parsed yet.
  std::deque<Output> output_;  // The front is being written.

  // The state of a request that is arriving.
  std::optional<HttpParser> parser_;
  std::shared_ptr<BodyBudget::Share> body_share_;  // Null until the head names a client.
  std::size_t discarded_bytes_ = 0;                // Of a body that no client has sent.

  // The state of a request that is being answered.
  std::optional<int> quota_holder_;  // The client whose quota counts it.
  std::string method_;
  std::string target_;
  bool http10_ = false;
  bool keep_alive_ = false;
  std::size_t unsent_bytes_ = 0;  // Of a response from Send.
  bool sends_events_ = false;     // The response is a stream of events that is to be kept alive.
  bool within_event_ = false;     // The last write ended where a comment would corrupt an event.
  Seconds answering_since_ = SteadyNow();
  std::size_t request_bytes_ = 0;
  std::size_t response_bytes_ = 0;
  std::function<void()> on_disconnect_;
};

}  // namespace lockstep
