#include "server/http/http_connection.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <new>
#include <utility>

#include <fmt/core.h>

#include "base/log.h"
#include "server/http/query.h"

namespace lockstep {
namespace {

// How long to wait for a client that has had its last response, or that is being turned away.
constexpr Seconds kLingerTimeout{5};
// A body's deadline grows by a second for this many bytes, which is about a dial-up modem's speed.
constexpr double kSlowestBytesPerSecond = 8 << 10;
// Most connections wait, and so get a small buffer until a request turns out to be longer.
constexpr std::size_t kWaitingReadBytes = 2 << 10;
constexpr std::size_t kReceivingReadBytes = 16 << 10;
// A longer response does not count as buffered here, because its sender has budgeted for it.
constexpr std::size_t kLongestCountedResponse = 128 << 10;
// The log and the metrics use no more of a request's method and target.
constexpr std::size_t kLongestKeptTarget = 1 << 10;

// The present time, which RFC 9110 has every response state.
std::string HttpDate() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  gmtime_r(&now, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%a, %d %b %Y %T GMT", &parts)};
}

// Any other request may be a probe, and so is exempt from its client's quota of connections.
bool MayWaitLong(const HttpRequest& request) {
  return !request.body.empty() || QueryParameter(request.query, "stream") == "true";
}

}  // namespace

template <typename Step>
void HttpConnection::DropIfNoMemory(const Step& step) try {
  step();
  CountBuffers();
} catch (const std::bad_alloc& error) {
  Drop();
  LogError("There was no memory for the connection of {}: {}", peer_, error.what());
}

// Carries each call over to the I/O thread.
class HttpConnection::Responder final : public HttpResponder {
 public:
  explicit Responder(HttpConnection& connection)
      : context_(connection.context_), connection_(connection.weak_from_this()) {}

  void Send(HttpResponse response) override {
    Post([response = std::move(response)](HttpConnection& connection) mutable {
      connection.Send(std::move(response));
    });
  }

  void Open(HttpResponse head) override {
    Post([head = std::move(head)](HttpConnection& connection) { connection.Open(head); });
  }

  void Write(std::string data, std::function<void()> written) override {
    Post([data = std::move(data), written = std::move(written)](HttpConnection& to) mutable {
      to.Write(std::move(data), std::move(written));
    });
  }

  void Close() override {
    Post([](HttpConnection& connection) { connection.Close(); });
  }

  void Abort() override {
    Post([](HttpConnection& connection) { connection.Drop(); });
  }

  void OnDisconnect(std::function<void()> callback) override {
    Post([callback](HttpConnection& connection) { connection.on_disconnect_ = callback; },
         callback);
  }

  bool keeps_events_alive() const override { return context_.event_interval.has_value(); }

 private:
  void Post(std::function<void(HttpConnection&)> call, std::function<void()> if_gone = nullptr) {
    context_.post([weak = connection_, call = std::move(call), if_gone = std::move(if_gone)] {
      if (const auto connection = weak.lock(); connection && connection->phase_ != Phase::kClosed) {
        connection->DropIfNoMemory([&] { call(*connection); });
      } else if (if_gone) {
        if_gone();
      }
    });
  }

  const ConnectionContext& context_;
  std::weak_ptr<HttpConnection> connection_;
};

HttpConnection::HttpConnection(std::unique_ptr<Stream> stream, ConnectionContext& context)
    : stream_(std::move(stream)), context_(context), peer_(stream_->peer()) {}

void HttpConnection::Serve() {
  DropAfter(context_.idle_timeout);
  AfterHandshake([this] { AwaitRequest(context_.idle_timeout); });
}

void HttpConnection::TurnAway(std::string why) {
  DropAfter(kLingerTimeout);
  AfterHandshake([this, why = std::move(why)] {
    phase_ = Phase::kAnswering;
    Send(context_.handler->Refuse({}, 503, why));
  });
}

void HttpConnection::Drain() {
  if (phase_ == Phase::kIdle) return Drop();
  draining_ = true;
  keep_alive_ = false;
}

void HttpConnection::Drop() {
  if (std::exchange(phase_, Phase::kClosed) == Phase::kClosed) return;
  stream_->Close();
  body_share_.reset();
  ReleaseQuota();
  context_.buffered_bytes -= std::exchange(buffered_bytes_, 0);
  if (const auto callback = std::exchange(on_disconnect_, nullptr)) callback();
  context_.on_close(shared_from_this());
}

void HttpConnection::RefuseUpload() {
  Refuse(503, "The server holds its limit of this client's request bodies. Try again.");
}

std::string_view HttpConnection::address() const {
  return std::string_view(peer_).substr(0, peer_.rfind(':'));
}

void HttpConnection::AfterHandshake(std::function<void()> next) {
  stream_->Handshake(
      [self = shared_from_this(), next = std::move(next)](bool ok, std::size_t /*bytes*/) {
        if (!ok || self->phase_ == Phase::kClosed) return self->Drop();
        next();
      });
}

void HttpConnection::AwaitRequest(Seconds patience) {
  phase_ = Phase::kIdle;
  waiting_since_ = SteadyNow();
  DropAfter(patience);
  if (!input_.empty()) Parse();
  Read();
}

void HttpConnection::Read() {
  // Once enough pipelined requests are buffered, further ones wait in the socket.
  if (reading_ || phase_ == Phase::kClosed || input_.size() > kMaxHeadBytes) return;
  const bool receiving = phase_ == Phase::kReceiving || phase_ == Phase::kLingering;
  const std::size_t size = receiving ? kReceivingReadBytes : kWaitingReadBytes;
  if (arriving_.size() != size) arriving_ = std::vector<char>(size);
  if (!receiving) input_.shrink_to_fit();
  reading_ = true;
  stream_->Read(arriving_, [self = shared_from_this()](bool ok, std::size_t bytes) {
    self->DropIfNoMemory([&] { self->OnRead(ok, bytes); });
  });
}

void HttpConnection::OnRead(bool ok, std::size_t size) {
  reading_ = false;
  if (!ok || phase_ == Phase::kClosed) return Drop();
  if (phase_ != Phase::kLingering) input_.append(arriving_.data(), size);
  if (phase_ == Phase::kIdle || phase_ == Phase::kReceiving) Parse();
  Read();
}

void HttpConnection::Parse() {
  // A stray line break after a body starts no request.
  if (phase_ == Phase::kIdle && input_.find_first_not_of("\r\n") == std::string::npos) {
    return input_.clear();
  }
  if (std::exchange(phase_, Phase::kReceiving) == Phase::kIdle) {
    parser_.emplace();
    discarded_bytes_ = 0;
    waiting_since_ = SteadyNow();
  }
  const bool had_head = parser_->has_head();
  if (const auto fault = parser_->Consume(input_)) return Refuse(fault->status, fault->message);
  ParsedRequest& parsed = parser_->parsed();
  if (!had_head && parser_->has_head()) {
    if (const auto client = context_.handler->Identify(parsed.request)) {
      body_share_ = std::make_shared<BodyBudget::Share>(context_.bodies, *client);
    }
  }
  if (!body_share_) discarded_bytes_ += std::exchange(parsed.request.body, {}).size();
  if (!ChargeBody()) return RefuseUpload();
  if (parser_->done()) return Dispatch();
  if (parser_->has_head() && std::exchange(parsed.expects_continue, false)) {
    Enqueue("HTTP/1.1 100 Continue\r\n\r\n", nullptr);
  }
  AwaitRest();
}

// Returns false if there is no room. A small request is charged only once it is whole, so that
// unfinished ones cannot use up the room that is kept for such requests.
bool HttpConnection::ChargeBody() {
  const std::size_t bytes = parser_->parsed().request.body.size() + parser_->head_memory();
  if (!body_share_ || (bytes <= BodyBudget::kSmallBytes && !parser_->done())) return true;
  // A small request without a body may be a probe, which must get through however full the budget
  // is.
  if (parser_->parsed().request.body.empty() && bytes <= kWaitingReadBytes) return true;
  while (!body_share_->GrowTo(bytes)) {
    if (!context_.make_room_for_body(*this)) return false;
  }
  return true;
}

// The deadline counts from the first byte, so that a trickle cannot hold the connection for ever.
void HttpConnection::AwaitRest() {
  const std::size_t bytes = parser_->parsed().request.body.size() + discarded_bytes_;
  const Seconds earned(bytes / kSlowestBytesPerSecond);
  const Seconds behind = std::max(Seconds(0), SteadyNow() - waiting_since_ - earned);
  stream_->SetAlarm(context_.idle_timeout - behind, [self = shared_from_this()] {
    self->Refuse(408, fmt::format("The request arrived too slowly: it paused, or fell behind {} "
                                  "bytes a second, for {} s (--idle-timeout).",
                                  kSlowestBytesPerSecond, self->context_.idle_timeout.count()));
  });
}

void HttpConnection::Refuse(int status, std::string_view message) {
  BeginAnswer();
  HttpResponse response = context_.handler->Refuse(parser_->parsed().request, status, message);
  parser_.reset();
  body_share_.reset();
  keep_alive_ = false;
  Send(std::move(response));
}

void HttpConnection::BeginAnswer() {
  const ParsedRequest& parsed = parser_->parsed();
  phase_ = Phase::kAnswering;
  waiting_since_ = answering_since_ = SteadyNow();
  request_bytes_ = parsed.request.body.size() + discarded_bytes_;
  response_bytes_ = 0;
  method_ = parsed.request.method.substr(0, kLongestKeptTarget);
  target_ = parsed.target.substr(0, kLongestKeptTarget);
  http10_ = parsed.http10;
  keep_alive_ = parsed.keep_alive && !draining_;
  if (output_.empty()) {
    stream_->CancelAlarm();  // The client is waiting for us, and a reply may take any time.
  } else {
    DropAfter(context_.idle_timeout);
  }
}

void HttpConnection::Dispatch() {
  if (body_share_ && MayWaitLong(parser_->parsed().request)) {
    if (!context_.answers.TryTake(body_share_->client())) {
      return Refuse(
          503, "This client's open requests have their share of --max-connections. Try again.");
    }
    quota_holder_ = body_share_->client();
  }
  BeginAnswer();
  HttpRequest request = std::move(parser_->parsed().request);
  request.body_share = std::move(body_share_);
  parser_.reset();
  context_.handler->Handle(std::move(request), std::make_shared<Responder>(*this));
}

void HttpConnection::Send(HttpResponse response) {
  std::string head = Head(response, fmt::format("content-length: {}\r\n", response.body.size()));
  if (method_ == "HEAD") response.body.clear();
  response_bytes_ = response.body.size();
  waiting_since_ = SteadyNow();
  unsent_bytes_ = std::min(head.size() + response.body.size(), kLongestCountedResponse);
  // One write is quicker than two, unless it takes a copy of a long body.
  if (unsent_bytes_ < kLongestCountedResponse) {
    response.body = head + response.body;
  } else {
    Enqueue(std::move(head), nullptr);
  }
  Enqueue(std::move(response.body), [this] { EndResponse(); });
}

void HttpConnection::Open(const HttpResponse& head) {
  keep_alive_ = keep_alive_ && !http10_;  // There, only a close can end the body.
  sends_events_ = context_.event_interval && head.content_type.starts_with("text/event-stream");
  within_event_ = false;
  Enqueue(Head(head, http10_ ? "" : "transfer-encoding: chunked\r\n"), nullptr);
}

void HttpConnection::Write(std::string data, std::function<void()> written) {
  if (method_ == "HEAD") data.clear();
  response_bytes_ += data.size();
  if (!data.empty()) within_event_ = !data.ends_with("\n\n");
  if (!http10_ && !data.empty()) data = fmt::format("{:x}\r\n{}\r\n", data.size(), data);
  Enqueue(std::move(data), std::move(written));
}

void HttpConnection::Close() {
  sends_events_ = false;
  Enqueue(http10_ || method_ == "HEAD" ? "" : "0\r\n\r\n", [this] { EndResponse(); });
}

std::string HttpConnection::Head(const HttpResponse& response, std::string_view framing) {
  const std::string_view reason = ReasonPhrase(response.status);
  context_.handler->Record({.peer = peer_,
                            .method = method_,
                            .target = target_,
                            .protocol = http10_ ? "HTTP/1.0" : "HTTP/1.1",
                            .status = response.status,
                            .reason = reason});
  std::string head = fmt::format(
      "HTTP/1.1 {} {}\r\ndate: {}\r\nconnection: {}\r\ncontent-type: {}\r\n{}", response.status,
      reason, HttpDate(), keep_alive_ ? "keep-alive" : "close", response.content_type, framing);
  for (const auto& [name, value] : response.headers) head += fmt::format("{}: {}\r\n", name, value);
  return head + "\r\n";
}

void HttpConnection::Enqueue(std::string data, std::function<void()> written) {
  output_.push_back({std::move(data), std::move(written)});
  if (output_.size() == 1) Flush();
}

void HttpConnection::Flush() {
  if (phase_ == Phase::kAnswering) DropAfter(context_.idle_timeout);
  const Output& front = output_.front();
  stream_->Write(std::string_view(front.data).substr(front.sent),
                 [self = shared_from_this()](bool ok, std::size_t size) {
                   self->DropIfNoMemory([&] { self->OnWritten(ok, size); });
                 });
}

void HttpConnection::OnWritten(bool ok, std::size_t size) {
  if (!ok || phase_ == Phase::kClosed) return Drop();
  Output& front = output_.front();
  front.sent += size;
  if (front.sent < front.data.size()) return Flush();
  const auto written = std::move(front.written);
  output_.pop_front();
  if (!output_.empty()) {
    Flush();
  } else if (phase_ == Phase::kAnswering) {
    AwaitOutput();
  }
  if (written) written();
}

// The client has taken all that there is. The next write replaces the alarm.
void HttpConnection::AwaitOutput() {
  if (!sends_events_ || within_event_) return stream_->CancelAlarm();
  stream_->SetAlarm(*context_.event_interval, [self = shared_from_this()] {
    self->DropIfNoMemory([&] { self->Write(": keep-alive\n\n", nullptr); });
  });
}

void HttpConnection::ReleaseQuota() {
  if (const auto client = std::exchange(quota_holder_, std::nullopt))
    context_.answers.Release(*client);
}

void HttpConnection::EndResponse() {
  context_.handler->RecordEnd({.method = method_,
                               .target = target_,
                               .request_bytes = request_bytes_,
                               .response_bytes = response_bytes_,
                               .duration = SteadyNow() - answering_since_});
  ReleaseQuota();
  on_disconnect_ = nullptr;
  unsent_bytes_ = 0;
  if (keep_alive_) return AwaitRequest(context_.keep_alive_timeout);
  // Closing with input unread sends a reset, which can overtake the response.
  phase_ = Phase::kLingering;
  stream_->FinishSending([self = shared_from_this()](bool /*ok*/, std::size_t /*bytes*/) {});
  input_.clear();
  DropAfter(kLingerTimeout);
  Read();
}

void HttpConnection::DropAfter(Seconds timeout) {
  stream_->SetAlarm(timeout, [self = shared_from_this()] { self->Drop(); });
}

void HttpConnection::CountBuffers() {
  if (phase_ == Phase::kClosed) return;
  std::size_t bytes = input_.capacity() + unsent_bytes_;
  if (arriving_.size() > kWaitingReadBytes) bytes += arriving_.size();
  if (parser_ && (!body_share_ || body_share_->bytes() == 0)) {
    bytes += parser_->head_memory() + parser_->parsed().request.body.capacity();
  }
  const std::size_t before = std::exchange(buffered_bytes_, bytes);
  context_.buffered_bytes += bytes - before;
  if (bytes > before) context_.on_buffered();
}

}  // namespace lockstep
