#include "workers/channel.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>

#include "checkpoint/digest.h"
#include "workers/wire.h"

namespace lockstep::workers {
namespace {

struct Header {
  std::uint64_t size = 0;
  Kind kind{};
  // A rank can die in the middle of a frame, and its host then appends a report of that.
  std::uint32_t checksum = 0;
};

std::uint32_t Checksum(std::string_view body) {
  return static_cast<std::uint32_t>(Digest().Add(body).value());
}

std::optional<Header> HeaderOf(std::string_view bytes) {
  Header header;
  const std::size_t size = bytes.copy(reinterpret_cast<char*>(&header), sizeof header);
  return size == sizeof header ? std::optional(header) : std::nullopt;
}

void ThrowUnlessBusy() {
  if (errno != EAGAIN && errno != EINTR) throw Disconnected("{}", std::strerror(errno));
}

}  // namespace

std::string MakeFrame(Kind kind, std::string_view body) {
  const Header header{body.size(), kind, Checksum(body)};
  return std::string(BytesOf(std::span(&header, 1))).append(body);
}

std::optional<Frame> TakeFrame(std::string& bytes, std::size_t max_size) {
  const std::optional<Header> header = HeaderOf(bytes);
  if (!header) return std::nullopt;
  if (header->kind > Kind::kEnd || header->size > max_size) {
    throw MalformedMessage("A message has no valid header.");
  }
  if (bytes.size() - sizeof(Header) < header->size) return std::nullopt;
  Frame frame{header->kind, bytes.substr(sizeof(Header), header->size)};
  if (Checksum(frame.body) != header->checksum) throw MalformedMessage("A message is damaged.");
  bytes.erase(0, sizeof(Header) + header->size);
  return frame;
}

void Channel::Send(std::string_view frame, Seconds patience) const {
  for (Seconds deadline = SteadyNow() + patience; !frame.empty();) {
    const ssize_t sent = send(socket_.descriptor(), frame.data(), frame.size(), MSG_NOSIGNAL);
    if (sent > 0) {
      frame.remove_prefix(sent);
      deadline = SteadyNow() + patience;
      continue;
    }
    ThrowUnlessBusy();
    if (SteadyNow() >= deadline) throw Disconnected("It read nothing for {} s", patience.count());
    Poll(socket_, POLLOUT, deadline - SteadyNow());
  }
}

std::optional<Frame> Channel::TryReceive(std::size_t max_size) {
  while (true) {
    if (auto frame = TakeFrame(received_, max_size)) return frame;
    std::array<char, 1 << 16> chunk;
    const std::size_t missing =
        HeaderOf(received_).value_or(Header{}).size + sizeof(Header) - received_.size();
    const ssize_t size =
        recv(socket_.descriptor(), chunk.data(), std::min(missing, chunk.size()), 0);
    if (size == 0) throw Disconnected("The other end closed it");
    if (size < 0) {
      ThrowUnlessBusy();
      return std::nullopt;
    }
    received_.append(chunk.data(), size);
  }
}

std::optional<Frame> Channel::Receive(Seconds patience, std::size_t max_size) {
  for (const Seconds deadline = SteadyNow() + patience;;) {
    std::optional<Frame> frame = TryReceive(max_size);
    if (frame || SteadyNow() >= deadline) return frame;
    Poll(socket_, POLLIN, deadline - SteadyNow());
  }
}

}  // namespace lockstep::workers
