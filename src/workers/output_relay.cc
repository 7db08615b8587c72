#include "workers/output_relay.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <string>
#include <string_view>
#include <tuple>

#include "base/log_form.h"

namespace lockstep::workers {

OutputRelay::OutputRelay() {
  std::tie(ours_, theirs_) = Socket::Pair();
  // Programs expect their output to block, and our thread has nothing else to do.
  for (const Socket* end : {&ours_, &theirs_}) fcntl(end->descriptor(), F_SETFL, 0);
  thread_ = std::thread([this] { Run(); });
}

OutputRelay::~OutputRelay() {
  shutdown(theirs_.descriptor(), SHUT_WR);
  thread_.join();
}

void OutputRelay::Run() const {
  constexpr std::size_t kLongestLine = 16 << 10;
  std::string line;
  const auto end_line = [&line] {
    LogBare({LogLevel::kWarning}, line);
    line.clear();
  };
  while (true) {
    std::array<char, 4096> chunk;
    const ssize_t size = recv(ours_.descriptor(), chunk.data(), chunk.size(), 0);
    if (size < 0 && errno == EINTR) continue;
    if (size <= 0) break;
    for (const char c : std::string_view(chunk.data(), size)) {
      if (c != '\n') line += c;
      if (c == '\n' || line.size() == kLongestLine) end_line();
    }
  }
  if (!line.empty()) end_line();
}

}  // namespace lockstep::workers
