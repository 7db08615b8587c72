#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "workers/messages.h"
#include "workers/socket.h"

namespace lockstep::workers {

struct Frame {
  Kind kind{};
  std::string body;
};

// Each has a header with its kind, its size and a checksum.
std::string MakeFrame(Kind kind, std::string_view body);

// Removes the first frame from `bytes`, if all of it is there. Throws MalformedMessage if it is
// damaged, or its body is to be longer than `max_size`.
std::optional<Frame> TakeFrame(std::string& bytes, std::size_t max_size);

// The other end has closed, is out of reach, or takes nothing.
class Disconnected : public Error {
 public:
  using Error::Error;
};

// Frames over a socket. One thread may send while another receives. It reads nothing beyond the
// frame that it is asked for, so another process can take over between two.
class Channel {
 public:
  static constexpr std::size_t kAnySize = -1;

  explicit Channel(Socket socket) : socket_(std::move(socket)) {}

  const Socket& socket() const { return socket_; }

  // `frame` is from MakeFrame. Throws Disconnected, also if no byte is taken for `patience`.
  void Send(std::string_view frame, Seconds patience) const;

  // The next frame, if it has arrived. Throws Disconnected or MalformedMessage.
  std::optional<Frame> TryReceive(std::size_t max_size = kAnySize);

  // Returns the next frame, waiting up to `patience` for it. Throws as TryReceive does.
  std::optional<Frame> Receive(Seconds patience, std::size_t max_size = kAnySize);

 private:
  Socket socket_;
  std::string received_;
};

}  // namespace lockstep::workers
