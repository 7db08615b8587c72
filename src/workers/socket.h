#pragma once

#include <poll.h>

#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <utility>

#include "base/clock.h"
#include "base/error.h"

namespace lockstep::workers {

class UnknownHost : public ConfigError {
 public:
  using ConfigError::ConfigError;
};

// Owns a stream socket that never blocks, and that no other program inherits.
class Socket {
 public:
  Socket() = default;
  explicit Socket(int descriptor) : descriptor_(descriptor) {}
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Socket();

  // These throw std::system_error or UnknownHost.
  static std::pair<Socket, Socket> Pair();
  static Socket Listen(const std::string& host, int port);
  // Here and in Accept, the connection breaks once the other host has been out of reach for
  // `timeout`, whether or not anything is being sent.
  static Socket Connect(const std::string& host, int port, Seconds timeout);
  std::optional<Socket> Accept(Seconds timeout) const;

  int descriptor() const { return descriptor_; }

  struct Address {
    std::string host;  // In numbers.
    int port = 0;

    bool is_loopback() const { return host.starts_with("127.") || host == "::1"; }
  };
  Address local() const;
  Address peer() const;

 private:
  int descriptor_ = -1;
};

// poll(2). Returns false if nothing happened, which it may do early.
bool Poll(std::span<pollfd> watched, Seconds patience);
bool Poll(const Socket& socket, short events, Seconds patience);

// Whether the other end has closed, or is out of reach. Reads nothing.
inline bool HasHungUp(const Socket& socket) { return Poll(socket, POLLRDHUP, {}); }

}  // namespace lockstep::workers
