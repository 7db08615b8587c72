#include "workers/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <memory>

namespace lockstep::workers {
namespace {

constexpr int kFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

int Checked(int result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

int Milliseconds(Seconds time) {
  return static_cast<int>(std::ceil(std::clamp(time.count(), 0.0, 1e6) * 1000));
}

void SetOption(const Socket& socket, int level, int name, int value) {
  setsockopt(socket.descriptor(), level, name, &value, sizeof value);
}

void Tune(const Socket& socket, Seconds timeout) {
  SetOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  SetOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  SetOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, 1);
  SetOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, 1);
  SetOption(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, Milliseconds(timeout));
}

// Opens a socket and calls `use(socket, address)`. Of a name's addresses it takes one of IPv4 if it
// can, so that both ends take the same.
template <typename Use>
Socket OpenFor(const std::string& host, int port, const Use& use) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &first)) {
    throw UnknownHost("The host \"{}\" has no address: {}.", host, gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  const addrinfo* chosen = first;
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = first;

  Socket opened(Checked(socket(chosen->ai_family, SOCK_STREAM | kFlags, 0)));
  use(opened, *chosen);
  return opened;
}

Socket::Address AddressOf(const Socket& socket, decltype(getsockname)& ask) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (ask(socket.descriptor(), address, &size) != 0 ||
      getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return {"an unknown address"};
  }
  return {host.data(), std::stoi(port.data())};
}

}  // namespace

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::pair<Socket, Socket> Socket::Pair() {
  std::array<int, 2> ends{};
  Checked(socketpair(AF_UNIX, SOCK_STREAM | kFlags, 0, ends.data()));
  return {Socket(ends[0]), Socket(ends[1])};
}

Socket Socket::Listen(const std::string& host, int port) {
  return OpenFor(host, port, [](const Socket& socket, const addrinfo& address) {
    SetOption(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    Checked(bind(socket.descriptor(), address.ai_addr, address.ai_addrlen));
    Checked(listen(socket.descriptor(), SOMAXCONN));
  });
}

Socket Socket::Connect(const std::string& host, int port, Seconds timeout) {
  // A new attempt finds a restored link sooner than TCP's ever rarer retries do.
  constexpr Seconds kPatience{3};
  return OpenFor(host, port, [&](const Socket& socket, const addrinfo& address) {
    Tune(socket, timeout);
    int error = connect(socket.descriptor(), address.ai_addr, address.ai_addrlen) == 0 ? 0 : errno;
    if (error == EINPROGRESS) {
      socklen_t size = sizeof error;
      error = ETIMEDOUT;
      if (Poll(socket, POLLOUT, kPatience)) {
        getsockopt(socket.descriptor(), SOL_SOCKET, SO_ERROR, &error, &size);
      }
    }
    if (error != 0) throw std::system_error(error, std::generic_category());
  });
}

std::optional<Socket> Socket::Accept(Seconds timeout) const {
  Socket accepted(accept4(descriptor_, nullptr, nullptr, kFlags));
  if (accepted.descriptor_ < 0) return std::nullopt;
  Tune(accepted, timeout);
  return accepted;
}

Socket::Address Socket::local() const { return AddressOf(*this, getsockname); }

Socket::Address Socket::peer() const { return AddressOf(*this, getpeername); }

bool Poll(std::span<pollfd> watched, Seconds patience) {
  return poll(watched.data(), watched.size(), Milliseconds(patience)) > 0;
}

bool Poll(const Socket& socket, short events, Seconds patience) {
  pollfd watched{socket.descriptor(), events};
  return Poll({&watched, 1}, patience);
}

}  // namespace lockstep::workers
