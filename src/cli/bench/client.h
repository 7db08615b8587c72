#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/clock.h"

namespace lockstep::bench {

struct ClientOptions {
  std::optional<std::string> api_key;
  Seconds timeout{600};  // For a whole exchange.
};

// How an exchange ended.
struct ExchangeResult {
  int status = 0;     // Zero if no answer began.
  std::string fault;  // Why the answer is not whole, if it is not.
  std::string start;  // The first bytes of the body, whatever the status.
};

struct Exchange {
  std::string url;
  std::string body;  // JSON to post. Without it, the request is a GET.
  // Gets each piece of an answer whose status is 200. An exception ends the exchange, as its fault.
  std::function<void(std::string_view)> on_bytes;
  std::function<void(const ExchangeResult&)> on_end;
};

// Many HTTP exchanges at once on the calling thread, which wakes only for sockets that are ready.
// Follows no redirect, so the key goes to no other address. Destruction drops what is under way.
class Client {
 public:
  explicit Client(ClientOptions options);
  ~Client();

  void Start(Exchange exchange);

  // Waits at most `patience`, or until a signal, and runs the callbacks of whatever has happened.
  void Poll(Seconds patience);

  int running() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep::bench
