// Sockets and signals. The only source that includes Asio's event loop, which is slow to compile.

#include "server/http/http_server.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstring>
#include <system_error>
#include <tuple>
#include <utility>

#include <fmt/core.h>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/steady_timer.hpp>

#include "base/error.h"
#include "base/log.h"
#include "server/http/connection_table.h"
#include "server/http/http_connection.h"

namespace lockstep {
namespace {

namespace asio = boost::asio;
namespace fs = std::filesystem;
using asio::ip::tcp;
using boost::system::error_code;

// One type of socket for TCP and Unix ones.
using Protocol = asio::generic::stream_protocol;
using IoExecutor = asio::io_context::executor_type;
using Socket = asio::basic_stream_socket<Protocol, IoExecutor>;
using Listening = asio::basic_socket_acceptor<Protocol, IoExecutor>;
using SteadyClock = std::chrono::steady_clock;
using Timer = asio::basic_waitable_timer<SteadyClock, asio::wait_traits<SteadyClock>, IoExecutor>;

constexpr std::chrono::milliseconds kAcceptPause{250};

SteadyClock::duration ToTicks(Seconds time) {
  return std::chrono::ceil<SteadyClock::duration>(time);
}

std::optional<tcp::endpoint> AsTcp(const Protocol::endpoint& endpoint) {
  const int family = endpoint.protocol().family();
  if (family != AF_INET && family != AF_INET6) return std::nullopt;
  tcp::endpoint address;
  std::memcpy(address.data(), endpoint.data(), endpoint.size());
  return address;
}

std::string Describe(const tcp::endpoint& endpoint) {
  const std::string address = endpoint.address().to_string();
  return fmt::format("{}:{}", endpoint.address().is_v6() ? "[" + address + "]" : address,
                     endpoint.port());
}

// A sixteenth of the process's file descriptors is kept for turning clients away, and as many for
// hosts that connect to the workers' port. `reserved_descriptors` more are kept for restarting the
// workers.
ConnectionLimits LimitsFor(const HttpOptions& options) {
  // The buffers of a TLS session take some twenty times the memory of a plain connection.
  const long wanted = options.max_connections.value_or(options.tls.certificate ? 2048 : 16384);
  const long files = sysconf(_SC_OPEN_MAX);
  const long spare = std::min(files / 4 * 3, files - files / 8 - options.reserved_descriptors);
  return {.served = static_cast<std::size_t>(std::clamp(spare, 1L, wanted)),
          .turned_away = static_cast<std::size_t>(std::clamp(files / 16, 1L, 256L)),
          .grace = options.idle_timeout / 10};
}

class SocketStream final : public Stream {
 public:
  // Owns `session`, which is null for plain text.
  SocketStream(Socket socket, SSL* session)
      : socket_(std::move(socket)), timer_(socket_.get_executor()) {
    error_code ignored;  // Unix sockets lack these, and the first read reports a dead one.
    std::ignore = socket_.set_option(tcp::no_delay(true), ignored);
    std::ignore = socket_.set_option(Socket::keep_alive(true), ignored);
    if (session != nullptr) tls_.emplace(socket_, session);
  }

  std::string peer() const override {
    error_code ignored;
    const auto address = AsTcp(socket_.remote_endpoint(ignored));
    return address ? Describe(*address) : "-";
  }

  void Handshake(Done done) override {
    if (!tls_) return asio::post(socket_.get_executor(), Completion{std::move(done)});
    tls_->async_handshake(asio::ssl::stream_base::server,
                          [this, done = std::move(done)](error_code error) {
                            if (error) LogDebug("No TLS with {}: {}.", peer(), error.message());
                            done(!error, 0);
                          });
  }

  void Read(std::span<char> buffer, Done done) override {
    const auto bytes = asio::buffer(buffer.data(), buffer.size());
    if (tls_) return tls_->async_read_some(bytes, Completion{std::move(done)});
    socket_.async_read_some(bytes, Completion{std::move(done)});
  }

  void Write(std::string_view data, Done done) override {
    if (tls_) return tls_->async_write_some(asio::buffer(data), Completion{std::move(done)});
    socket_.async_write_some(asio::buffer(data), Completion{std::move(done)});
  }

  void FinishSending(Done done) override {
    if (tls_) return tls_->async_shutdown(Completion{std::move(done)});
    error_code ignored;
    std::ignore = socket_.shutdown(Socket::shutdown_send, ignored);
  }

  void Close() override {
    error_code ignored;
    std::ignore = socket_.close(ignored);
    CancelAlarm();
  }

  void SetAlarm(Seconds delay, std::function<void()> ring) override {
    timer_.expires_after(ToTicks(delay));
    // An alarm that is due cannot be cancelled any more, so it checks that it is still the last.
    timer_.async_wait([this, number = ++alarms_, ring = std::move(ring)](error_code /*error*/) {
      if (number == alarms_) ring();
    });
  }

  void CancelAlarm() override {
    ++alarms_;
    timer_.cancel();
  }

 private:
  struct Completion {
    void operator()(error_code error = {}, std::size_t bytes = 0) const { done(!error, bytes); }
    Done done;
  };

  Socket socket_;
  std::optional<asio::ssl::stream<Socket&>> tls_;
  Timer timer_;
  std::uint64_t alarms_ = 0;
};

Listening ListenOnPort(asio::io_context& io, const std::string& host, int port) try {
  // A name such as localhost has two addresses, and more clients try the IPv4 one.
  const auto found = tcp::resolver(io).resolve(host, std::to_string(port));
  const auto v4 = std::find_if(found.begin(), found.end(), [](const auto& entry) {
    return entry.endpoint().address().is_v4();
  });
  const Protocol::endpoint endpoint((v4 == found.end() ? found.begin() : v4)->endpoint());
  return {io.get_executor(), endpoint};
} catch (const boost::system::system_error& error) {
  throw ConfigError("Cannot listen on {}, port {}: {}. Choose another --host or --port.", host,
                    port, error.code().message());
}

Listening ListenOnPath(asio::io_context& io, const fs::path& path) try {
  const Protocol::endpoint endpoint(asio::local::stream_protocol::endpoint(path.string()));
  // A server that was killed leaves a socket behind, at which nobody answers.
  if (std::error_code unreadable; fs::is_socket(path, unreadable)) {
    error_code error;
    std::ignore = Socket(io.get_executor()).connect(endpoint, error);
    if (error == asio::error::connection_refused) fs::remove(path, unreadable);
  }
  return {io.get_executor(), endpoint};
} catch (const boost::system::system_error& error) {
  throw ConfigError("Cannot listen on {}: {}. Choose another --uds.", path.string(),
                    error.code().message());
}

}  // namespace

class HttpServer::Acceptor {
 public:
  explicit Acceptor(const HttpOptions& options)
      : shutdown_timeout_(options.shutdown_timeout),
        socket_file_(options.unix_socket),
        context_{
            .idle_timeout = options.idle_timeout,
            .keep_alive_timeout = options.keep_alive_timeout.value_or(options.idle_timeout),
            .event_interval = options.event_interval,
            .bodies = BodyBudget(options.clients),
            .answers = AnswerQuota(LimitsFor(options).served, options.clients),
            .post = [this](std::function<void()> task) { asio::post(io_, std::move(task)); },
            .on_close = [this](const auto& connection) { Forget(connection); },
            .on_buffered = [this] { connections_.LimitBuffers(context_); },
            .make_room_for_body =
                [this](const auto& claimant) { return connections_.MakeRoomForBody(claimant); }},
        connections_(LimitsFor(options)) {
    if (options.tls.certificate) tls_.emplace(options.tls);
    socket_ = socket_file_ ? ListenOnPath(io_, *socket_file_)
                           : ListenOnPort(io_, options.host.value_or(kLoopbackHost), options.port);
    const auto address = AsTcp(socket_.local_endpoint());
    url_ = tls_ ? "https" : "http";
    url_ += address ? "://" + Describe(*address) : "+unix:" + socket_file_->string();
    is_local_ = !address || address->address().is_loopback();
  }

  ~Acceptor() { StopListening(); }

  const std::string& url() const { return url_; }
  bool is_local() const { return is_local_; }

  void Run(HttpHandler& handler, const std::function<void()>& ready) {
    context_.handler = &handler;
    signals_.add(SIGINT);
    signals_.add(SIGTERM);
    signals_.async_wait([this](error_code error, int /*signal*/) {
      if (!error) Drain();
    });
    Accept();
    ready();
    io_.run();
  }

 private:
  void StopListening() {
    if (!socket_.is_open()) return;
    std::error_code gone;
    if (socket_file_) fs::remove(*socket_file_, gone);
    error_code ignored;
    std::ignore = socket_.close(ignored);
  }

  void Drain() {
    if (shutdown_timeout_ == Seconds{0}) return DropAll();
    StopListening();
    context_.handler->Drain();
    connections_.Drain();
    if (connections_.served() == 0) return DropAll();
    LogInfo("Draining: {} connections have up to {} s to finish. A second signal ends them.",
            connections_.served(), shutdown_timeout_.count());
    signals_.async_wait([this](error_code /*error*/, int /*signal*/) { DropAll(); });
    deadline_.expires_after(ToTicks(shutdown_timeout_));
    deadline_.async_wait([this](error_code /*error*/) { DropAll(); });
  }

  // Cancels all that the I/O thread waits for, so that its loop ends.
  void DropAll() {
    StopListening();
    pause_.cancel();
    signals_.cancel();
    deadline_.cancel();
    connections_.DropAll();
  }

  void Forget(const std::shared_ptr<HttpConnection>& connection) {
    connections_.Forget(connection);
    if (!socket_.is_open() && connections_.served() == 0) deadline_.cancel();
  }

  void Admit(Socket client) {
    SSL* session = tls_ ? tls_->NewSession() : nullptr;
    if (tls_ && session == nullptr) return;
    connections_.Admit(std::make_shared<HttpConnection>(
        std::make_unique<SocketStream>(std::move(client), session), context_));
  }

  void Accept() {
    socket_.async_accept([this](error_code error, Socket client) {
      if (!socket_.is_open()) return;
      if (!error) {
        Admit(std::move(client));
        return Accept();
      }
      // The process is most likely out of descriptors, so trying again at once would spin.
      LogWarning("Cannot accept a connection: {}.", error.message());
      pause_.expires_after(kAcceptPause);
      pause_.async_wait([this](error_code /*error*/) { Accept(); });
    });
  }

  const Seconds shutdown_timeout_;
  const std::optional<fs::path> socket_file_;
  std::optional<TlsContext> tls_;
  ConnectionContext context_;  // Before `io_`, whose pending calls refer to it.
  asio::io_context io_{1};
  Listening socket_{io_.get_executor()};
  Timer pause_{io_.get_executor()};
  asio::basic_signal_set<IoExecutor> signals_{io_.get_executor()};
  Timer deadline_{io_.get_executor()};  // Of draining. Cancelling it also ends that.
  ConnectionTable connections_;
  std::string url_;
  bool is_local_ = false;
};

HttpServer::HttpServer(const HttpOptions& options)
    : acceptor_(std::make_unique<Acceptor>(options)) {}

HttpServer::~HttpServer() = default;

std::string HttpServer::url() const { return acceptor_->url(); }

bool HttpServer::is_local() const { return acceptor_->is_local(); }

void HttpServer::Run(HttpHandler& handler, const std::function<void()>& ready) {
  acceptor_->Run(handler, ready);
}

}  // namespace lockstep
