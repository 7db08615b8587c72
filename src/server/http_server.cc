// The only source that includes Boost, which is slow to compile.

#include "server/http_server.h"

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <chrono>
#include <csignal>
#include <deque>
#include <optional>
#include <tuple>
#include <unordered_set>
#include <utility>

#include <fmt/core.h>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "base/error.h"
#include "base/log.h"

namespace lockstep {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr std::size_t kMaxHeadBytes = 32 << 10;
constexpr std::size_t kMaxBodyBytes = 16 << 20;
// Longer than the 60 s for which load balancers keep an idle connection, so that they close first.
constexpr std::chrono::seconds kIdleTimeout{75};
constexpr std::chrono::seconds kLingerTimeout{5};
constexpr std::chrono::milliseconds kAcceptPause{250};

std::string Describe(const tcp::endpoint& endpoint) {
  const std::string address = endpoint.address().to_string();
  return fmt::format("{}:{}", endpoint.address().is_v6() ? "[" + address + "]" : address,
                     endpoint.port());
}

// A quarter of the descriptors is kept for files, and for telling clients that there is no room.
std::size_t ConnectionLimit(int wanted) {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return wanted;
  return std::min<rlim_t>(wanted, files.rlim_cur / 4 * 3);
}

// One client, a request at a time. I/O thread only. A read stays pending while a request is being
// answered, which is how a disconnect is noticed before there is anything to write.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  using OnClose = std::function<void(const std::shared_ptr<Connection>&)>;

  Connection(asio::io_context& io, tcp::socket socket, HttpHandler& handler, OnClose on_close)
      : io_(io),
        socket_(std::move(socket)),
        timer_(io),
        handler_(handler),
        on_close_(std::move(on_close)) {
    error_code ignored;  // The first read reports a socket that is already dead.
    std::ignore = socket_.set_option(tcp::no_delay(true), ignored);
    std::ignore = socket_.set_option(tcp::socket::keep_alive(true), ignored);
    peer_ = Describe(socket_.remote_endpoint(ignored));
  }

  // One of these two follows.
  void Serve() { AwaitRequest(); }
  void TurnAway(std::string_view why) {
    phase_ = Phase::kAnswering;
    Send(handler_.Refuse(503, why));
  }

  // Makes the request under way, if there is one, the last.
  void Drain() {
    if (phase_ == Phase::kReceiving && !parser_->got_some() && input_.empty()) return Drop();
    draining_ = true;
    keep_alive_ = false;
  }

  void Drop() {
    if (!is_open()) return;
    error_code ignored;
    std::ignore = socket_.close(ignored);
    timer_.cancel();
    if (const auto callback = std::exchange(on_disconnect_, nullptr)) callback();
    on_close_(shared_from_this());
  }

  bool is_open() const { return socket_.is_open(); }
  void set_on_disconnect(std::function<void()> callback) { on_disconnect_ = std::move(callback); }

  void Send(HttpResponse response) {
    std::string head = Head(response, fmt::format("content-length: {}\r\n", response.body.size()));
    if (method_ == "HEAD") response.body.clear();
    Enqueue(head + response.body, [this] { EndResponse(); });
  }

  void Open(const HttpResponse& head) {
    keep_alive_ = keep_alive_ && !http10_;  // There, only a close can end the body.
    Enqueue(Head(head, http10_ ? "" : "transfer-encoding: chunked\r\n"), nullptr);
  }

  void Write(std::string data, std::function<void()> written) {
    if (!http10_ && !data.empty()) data = fmt::format("{:x}\r\n{}\r\n", data.size(), data);
    Enqueue(std::move(data), std::move(written));
  }

  void Close() {
    Enqueue(http10_ ? "" : "0\r\n\r\n", [this] { EndResponse(); });
  }

 private:
  enum class Phase { kReceiving, kAnswering, kLingering };

  struct Output {
    std::string data;
    std::function<void()> written;
    std::size_t sent = 0;
  };

  void AwaitRequest() {
    phase_ = Phase::kReceiving;
    method_.clear();
    target_.clear();
    parser_.emplace();
    parser_->header_limit(kMaxHeadBytes);
    parser_->body_limit(kMaxBodyBytes);
    DropAfter(kIdleTimeout);  // For the whole head, however it trickles in.
    Parse();
    Read();
  }

  void Read() {
    // Requests sent ahead of their turn wait in the socket once there are enough of them here.
    if (reading_ || !is_open() || input_.size() > kMaxHeadBytes) return;
    reading_ = true;
    socket_.async_read_some(asio::buffer(arriving_),
                            [self = shared_from_this()](error_code error, std::size_t size) {
                              self->OnRead(error, size);
                            });
  }

  void OnRead(error_code error, std::size_t size) {
    reading_ = false;
    if (error || !is_open()) return Drop();
    input_.append(arriving_.data(), size);
    if (phase_ == Phase::kReceiving) Parse();
    if (phase_ == Phase::kLingering) input_.clear();
    Read();
  }

  void Parse() {
    while (!input_.empty() && !parser_->is_done()) {
      const bool had_head = parser_->is_header_done();
      error_code error;
      input_.erase(0, parser_->put(asio::buffer(input_), error));
      if (error == http::error::need_more && input_.size() <= kMaxHeadBytes) break;
      if (error) return Refuse(error);
      if (!had_head && parser_->is_header_done()) OnHead();
    }
    if (parser_->is_done()) return Dispatch();
    if (parser_->is_header_done()) DropAfter(kIdleTimeout);
  }

  void OnHead() {
    const auto& head = parser_->get();
    method_ = head.method_string();
    target_ = head.target();
    http10_ = head.version() < 11;
    keep_alive_ = parser_->keep_alive() && !draining_;
    if (!http10_ && boost::beast::iequals(head[http::field::expect], "100-continue")) {
      Enqueue("HTTP/1.1 100 Continue\r\n\r\n", nullptr);
    }
  }

  void Refuse(error_code error) {
    phase_ = Phase::kAnswering;
    keep_alive_ = false;
    if (error == http::error::body_limit) {
      Send(handler_.Refuse(413, fmt::format("The body is over {} bytes.", kMaxBodyBytes)));
    } else if (error == http::error::header_limit || error == http::error::need_more) {
      Send(handler_.Refuse(431, fmt::format("The headers are over {} bytes.", kMaxHeadBytes)));
    } else {
      Send(handler_.Refuse(400, fmt::format("This is not valid HTTP: {}.", error.message())));
    }
  }

  void Dispatch();

  std::string Head(const HttpResponse& response, std::string_view framing) {
    const std::string_view reason = http::obsolete_reason(http::int_to_status(response.status));
    handler_.Record({.peer = peer_,
                     .method = method_,
                     .target = target_,
                     .protocol = http10_ ? "HTTP/1.0" : "HTTP/1.1",
                     .status = response.status,
                     .reason = reason});
    std::string head =
        fmt::format("HTTP/1.1 {} {}\r\nconnection: {}\r\ncontent-type: {}\r\n{}", response.status,
                    reason, keep_alive_ ? "keep-alive" : "close", response.content_type, framing);
    for (const auto& [name, value] : response.headers) {
      head += fmt::format("{}: {}\r\n", name, value);
    }
    return head + "\r\n";
  }

  void Enqueue(std::string data, std::function<void()> written) {
    output_.push_back({std::move(data), std::move(written)});
    if (output_.size() == 1) Flush();
  }

  void Flush() {
    DropAfter(kIdleTimeout);
    socket_.async_write_some(asio::buffer(output_.front().data) + output_.front().sent,
                             [self = shared_from_this()](error_code error, std::size_t size) {
                               self->OnWritten(error, size);
                             });
  }

  void OnWritten(error_code error, std::size_t size) {
    if (error || !is_open()) return Drop();
    Output& front = output_.front();
    front.sent += size;
    if (front.sent < front.data.size()) return Flush();
    const auto written = std::move(front.written);
    output_.pop_front();
    if (!output_.empty()) {
      Flush();
    } else if (phase_ == Phase::kAnswering) {
      WaitForever();
    }
    if (written) written();
  }

  void EndResponse() {
    on_disconnect_ = nullptr;
    if (keep_alive_) return AwaitRequest();
    // Closing with input unread sends a reset, which can overtake the response.
    phase_ = Phase::kLingering;
    error_code ignored;
    std::ignore = socket_.shutdown(tcp::socket::shutdown_send, ignored);
    input_.clear();
    DropAfter(kLingerTimeout);
    Read();
  }

  void DropAfter(std::chrono::seconds timeout) {
    timer_.expires_after(timeout);
    timer_.async_wait([self = shared_from_this()](error_code error) {
      // The deadline may have moved after this call was queued.
      if (!error && self->timer_.expiry() <= std::chrono::steady_clock::now()) self->Drop();
    });
  }

  // The client is waiting for us, and a reply may take any time.
  void WaitForever() { timer_.expires_at(std::chrono::steady_clock::time_point::max()); }

  asio::io_context& io_;
  tcp::socket socket_;
  asio::steady_timer timer_;
  HttpHandler& handler_;
  OnClose on_close_;
  std::string peer_;

  Phase phase_ = Phase::kReceiving;
  bool reading_ = false;
  bool draining_ = false;
  std::array<char, 16 << 10> arriving_;
  std::string input_;          // Not parsed yet.
  std::deque<Output> output_;  // The front is being written.

  // The current request.
  std::optional<http::request_parser<http::string_body>> parser_;
  std::string method_;
  std::string target_;
  bool http10_ = false;
  bool keep_alive_ = false;
  std::function<void()> on_disconnect_;
};

// Carries each call over to the I/O thread.
class Responder final : public HttpResponder {
 public:
  Responder(asio::io_context& io, std::weak_ptr<Connection> connection)
      : io_(io), connection_(std::move(connection)) {}

  void Send(HttpResponse response) override {
    Post([response = std::move(response)](Connection& c) mutable { c.Send(std::move(response)); });
  }

  void Open(HttpResponse head) override {
    Post([head = std::move(head)](Connection& c) { c.Open(head); });
  }

  void Write(std::string data, std::function<void()> written) override {
    Post([data = std::move(data), written = std::move(written)](Connection& c) mutable {
      c.Write(std::move(data), std::move(written));
    });
  }

  void Close() override {
    Post([](Connection& c) { c.Close(); });
  }

  void OnDisconnect(std::function<void()> callback) override {
    Post([callback](Connection& c) { c.set_on_disconnect(callback); }, callback);
  }

 private:
  void Post(std::function<void(Connection&)> call, std::function<void()> if_gone = nullptr) {
    asio::post(io_, [weak = connection_, call = std::move(call), if_gone = std::move(if_gone)] {
      if (const auto connection = weak.lock(); connection && connection->is_open()) {
        call(*connection);
      } else if (if_gone) {
        if_gone();
      }
    });
  }

  asio::io_context& io_;
  std::weak_ptr<Connection> connection_;
};

void Connection::Dispatch() {
  phase_ = Phase::kAnswering;
  WaitForever();
  auto message = parser_->release();
  HttpRequest request{.method = method_,
                      .path = target_.substr(0, target_.find('?')),
                      .body = std::move(message.body())};
  for (const auto& field : message) {
    std::string name = field.name_string();
    for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    request.headers.emplace_back(std::move(name), field.value());
  }
  handler_.Handle(std::move(request), std::make_shared<Responder>(io_, weak_from_this()));
}

}  // namespace

class HttpServer::Acceptor {
 public:
  explicit Acceptor(const HttpOptions& options)
      : max_connections_(ConnectionLimit(options.max_connections)),
        shutdown_timeout_(options.shutdown_timeout) {
    // A name such as localhost has two addresses, and more clients try the IPv4 one.
    const auto found = tcp::resolver(io_).resolve(options.host, std::to_string(options.port));
    const auto v4 = std::find_if(found.begin(), found.end(), [](const auto& entry) {
      return entry.endpoint().address().is_v4();
    });
    socket_ = tcp::acceptor(io_, (v4 == found.end() ? found.begin() : v4)->endpoint());
    url_ = "http://" + Describe(socket_.local_endpoint());
    is_local_ = socket_.local_endpoint().address().is_loopback();
  }

  const std::string& url() const { return url_; }
  bool is_local() const { return is_local_; }

  void Run(HttpHandler& handler, const std::function<void()>& ready) {
    signals_.add(SIGINT);
    signals_.add(SIGTERM);
    signals_.async_wait([this, &handler](error_code /*error*/, int /*signal*/) {
      handler.Drain();
      Drain();
    });
    Accept(handler);
    ready();
    io_.run();
  }

 private:
  using Connections = std::unordered_set<std::shared_ptr<Connection>>;

  void Drain() {
    socket_.close();
    pause_.cancel();
    if (shutdown_timeout_ == Seconds{0}) return DropAll();
    for (const auto& connection : Connections(served_)) connection->Drain();
    if (served_.empty()) return DropAll();
    LogInfo("Draining: {} connections have up to {} s to finish. A second signal ends them.",
            served_.size(), shutdown_timeout_.count());
    signals_.async_wait([this](error_code /*error*/, int /*signal*/) { DropAll(); });
    deadline_.expires_after(std::chrono::ceil<std::chrono::milliseconds>(shutdown_timeout_));
    deadline_.async_wait([this](error_code /*error*/) { DropAll(); });
  }

  // Leaves the I/O thread nothing to wait for.
  void DropAll() {
    signals_.cancel();
    deadline_.cancel();
    for (const auto& connection : Connections(served_)) connection->Drop();
    for (const auto& connection : Connections(turned_away_)) connection->Drop();
  }

  void Forget(const std::shared_ptr<Connection>& connection) {
    served_.erase(connection);
    turned_away_.erase(connection);
    if (!socket_.is_open() && served_.empty()) deadline_.cancel();
  }

  void Admit(tcp::socket client, HttpHandler& handler) {
    const auto connection = std::make_shared<Connection>(
        io_, std::move(client), handler, [this](const auto& closed) { Forget(closed); });
    if (served_.size() < max_connections_) {
      served_.insert(connection);
      return connection->Serve();
    }
    turned_away_.insert(connection);
    connection->TurnAway(
        fmt::format("The server has its limit of {} connections (--max-connections). Try again.",
                    max_connections_));
  }

  void Accept(HttpHandler& handler) {
    socket_.async_accept([this, &handler](error_code error, tcp::socket client) {
      if (!socket_.is_open()) return;
      if (!error) {
        Admit(std::move(client), handler);
        return Accept(handler);
      }
      // Out of descriptors, most likely: trying again at once would spin.
      LogWarning("Cannot accept a connection: {}.", error.message());
      pause_.expires_after(kAcceptPause);
      pause_.async_wait([this, &handler](error_code /*error*/) { Accept(handler); });
    });
  }

  const std::size_t max_connections_;
  const Seconds shutdown_timeout_;
  asio::io_context io_{1};
  tcp::acceptor socket_{io_};
  asio::steady_timer pause_{io_};
  asio::signal_set signals_{io_};
  asio::steady_timer deadline_{io_};  // Of draining. Cancelling it also ends that.
  Connections served_;
  Connections turned_away_;
  std::string url_;
  bool is_local_ = false;
};

HttpServer::HttpServer(const HttpOptions& options) {
  try {
    acceptor_ = std::make_unique<Acceptor>(options);
  } catch (const boost::system::system_error& error) {
    throw ConfigError("Cannot listen on {}, port {}: {}. Choose another --host or --port.",
                      options.host, options.port, error.code().message());
  }
}

HttpServer::~HttpServer() = default;

std::string HttpServer::url() const { return acceptor_->url(); }

bool HttpServer::is_local() const { return acceptor_->is_local(); }

void HttpServer::Run(HttpHandler& handler, const std::function<void()>& ready) {
  acceptor_->Run(handler, ready);
}

}  // namespace lockstep
