#pragma once

#include <functional>
#include <memory>
#include <string>

#include "server/http.h"

namespace lockstep {

// An HTTP/1.0 and HTTP/1.1 server on one thread. It must outlive every use of its responders.
class HttpServer {
 public:
  // Takes the port, or any free one for port zero. Clients that connect before Run wait for it.
  // Throws ConfigError.
  HttpServer(const std::string& host, int port);
  ~HttpServer();

  // "http://127.0.0.1:8000".
  std::string url() const;

  // Makes this thread the I/O thread until SIGINT or SIGTERM, which close every connection. Calls
  // `ready` once those signals are being caught.
  void Run(HttpHandler& handler, const std::function<void()>& ready);

 private:
  class Acceptor;
  std::unique_ptr<Acceptor> acceptor_;
};

}  // namespace lockstep
