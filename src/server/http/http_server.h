#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/clock.h"
#include "server/http/http.h"
#include "server/http/tls.h"

namespace lockstep {

inline constexpr const char* kLoopbackHost = "127.0.0.1";

struct HttpOptions {
  std::optional<std::string> host;  // By default loopback.
  int port = 8000;
  std::optional<std::filesystem::path> unix_socket;  // Takes the place of those two.
  TlsOptions tls;
  // The default is as many as take about 150 MiB, or fewer if the process may not open enough
  // files.
  std::optional<int> max_connections;
  int reserved_descriptors = 32;  // Connections leave at least so many to the rest of the process.
  int clients = 1;                // How many HttpHandler::Identify tells apart.
  // How long a client may send or read nothing when it should. Longer than the 60 s for which load
  // balancers keep an idle connection, so that they close first.
  Seconds idle_timeout{75};
  std::optional<Seconds> keep_alive_timeout;  // Between two requests; by default the same.
  std::optional<Seconds>
      event_interval;  // A stream of events that is silent so long gets a comment.
  Seconds shutdown_timeout{0};
};

// An HTTP/1.0 and HTTP/1.1 server on one thread. It must outlive its responders.
class HttpServer {
 public:
  // Takes the port, or any free one for port zero. Clients that connect before Run wait for it.
  // Throws ConfigError.
  explicit HttpServer(const HttpOptions& options);
  ~HttpServer();

  // "http://127.0.0.1:8000", or "https+unix:/run/lockstep.sock".
  std::string url() const;
  // Whether only this machine can connect.
  bool is_local() const;

  // Makes this thread the I/O thread until SIGINT or SIGTERM. Responses under way then have until
  // the shutdown timeout, or a second signal. Calls `ready` once those signals are being caught.
  void Run(HttpHandler& handler, const std::function<void()>& ready);

 private:
  class Acceptor;
  std::unique_ptr<Acceptor> acceptor_;
};

}  // namespace lockstep
