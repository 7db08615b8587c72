#include "local_server.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <sstream>
#include <utility>

#include "base/check.h"

namespace lockstep::test {
namespace {

std::string HeaderOf(const std::string& head, const std::string& name) {
  const auto line = head.find("\r\n" + name + ": ");
  if (line == head.npos) return "";
  const auto value = line + name.size() + 4;
  return head.substr(value, head.find('\r', value) - value);
}

}  // namespace

LocalServer::LocalServer(std::function<std::string(const HttpRequest&)> answer)
    : answer_(std::move(answer)), listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  CHECK(bind(listener_, generic, size) == 0 && listen(listener_, 16) == 0 &&
            getsockname(listener_, generic, &size) == 0,
        "cannot listen on the loopback interface");
  url_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
  thread_ = std::thread([this] {
    for (int connection = 0; (connection = accept(listener_, nullptr, nullptr)) >= 0;) {
      Serve(connection);
      close(connection);
    }
  });
}

LocalServer::~LocalServer() {
  shutdown(listener_, SHUT_RDWR);
  thread_.join();
  close(listener_);
}

void LocalServer::Serve(int connection) const {
  const timeval patience{.tv_sec = 60};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(connection, SOL_SOCKET, option, &patience, sizeof(patience));
  }
  std::string head;
  std::array<char, 4096> chunk{};
  while (!head.ends_with("\r\n\r\n")) {
    const ssize_t count = recv(connection, chunk.data(), chunk.size(), 0);
    if (count <= 0) return;
    head.append(chunk.data(), count);
  }
  HttpRequest request{.authorization = HeaderOf(head, "Authorization"),
                      .range = HeaderOf(head, "Range")};
  std::istringstream(head) >> request.method >> request.path;

  const std::string reply = answer_(request);
  if (reply.empty()) {
    recv(connection, chunk.data(), chunk.size(), 0);
  } else {
    send(connection, reply.data(), reply.size(), MSG_NOSIGNAL);
  }
}

}  // namespace lockstep::test
