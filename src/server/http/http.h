#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/clock.h"

// What the routes see of HTTP.
namespace lockstep {

using HttpHeaders = std::vector<std::pair<std::string, std::string>>;

struct HttpRequest {
  std::string method;
  std::string path;     // The target, less its query.
  std::string query;    // What follows the target's question mark.
  HttpHeaders headers;  // With names in lower case.
  std::string body;
  // The request's bytes count against the server's budget until the last copy of this is gone.
  // Keep it for as long as the body.
  std::shared_ptr<const void> body_share;

  // The first value of the header, or an empty one.
  std::string_view Header(std::string_view name) const {
    for (const auto& [key, value] : headers) {
      if (key == name) return value;
    }
    return {};
  }
};

struct HttpResponse {
  int status = 200;
  std::string content_type = "application/json";
  HttpHeaders headers;  // Sent as they are: no line breaks.
  std::string body;
};

// The way back to one request's client: either one Send, or Open, any Writes and a Close. Any
// thread may call it, and no call blocks. Callbacks run on the I/O thread. What is sent after the
// client has left is dropped.
class HttpResponder {
 public:
  virtual ~HttpResponder() = default;

  virtual void Send(HttpResponse response) = 0;

  // Starts a response of unknown length. The body of `head` is not used.
  virtual void Open(HttpResponse head) = 0;
  // Calls `written` once the socket has taken `data`. A caller that waits for that before it
  // produces more spends only one buffer on a slow client.
  virtual void Write(std::string data, std::function<void()> written) = 0;
  virtual void Close() = 0;
  // Drops the connection in place of Close, so that the client sees an incomplete response.
  virtual void Abort() = 0;

  // Calls `callback` if the connection ends, or has ended, before the response is complete. Must
  // precede the calls above.
  virtual void OnDisconnect(std::function<void()> callback) = 0;

  // Whether an open stream of events gets comments while it is silent. If so, open it early.
  virtual bool keeps_events_alive() const { return false; }
};

// A response whose status has gone out.
struct HttpAccess {
  std::string_view peer;    // "127.0.0.1:48250".
  std::string_view method;  // This and `target` are as the client wrote them; empty if it did not.
  std::string_view target;
  std::string_view protocol;  // "HTTP/1.1".
  int status = 0;
  std::string_view reason;  // "OK".
};

// A response whose last byte has gone out.
struct HttpExchange {
  std::string_view method;  // This and `target` are as in HttpAccess.
  std::string_view target;
  std::size_t request_bytes = 0;  // These two count only the bodies.
  std::size_t response_bytes = 0;
  Seconds duration{};  // From the request's last byte.
};

// Called on the I/O thread, so it should hand all work on.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  // Returns the number of the client that sent a request, judging by its line and headers. If there
  // is no such client, the body is discarded as it arrives, and Handle gets an empty one.
  virtual std::optional<int> Identify(const HttpRequest& /*head*/) const { return 0; }

  virtual void Handle(HttpRequest request, std::shared_ptr<HttpResponder> responder) = 0;

  // The response to bytes that are not an acceptable request, or to one connection too many. The
  // request is as much as has arrived, which may be nothing.
  virtual HttpResponse Refuse(const HttpRequest& request, int status, std::string_view message) = 0;

  virtual void Record(const HttpAccess& access) = 0;
  virtual void RecordEnd(const HttpExchange& /*exchange*/) {}

  // The server has stopped taking requests, and waits for the responses that are under way.
  virtual void Drain() {}
};

}  // namespace lockstep
