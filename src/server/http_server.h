#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/clock.h"
#include "server/http.h"

namespace lockstep {

struct HttpOptions {
  std::string host = "0.0.0.0";
  int port = 8000;
  int max_connections = 16384;  // Fewer, if the process may not open enough files.
  Seconds shutdown_timeout{0};
};

// An HTTP/1.0 and HTTP/1.1 server on one thread. It must outlive every use of its responders.
class HttpServer {
 public:
  // Takes the port, or any free one for port zero. Clients that connect before Run wait for it.
  // Throws ConfigError.
  explicit HttpServer(const HttpOptions& options);
  ~HttpServer();

  // "http://127.0.0.1:8000".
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
