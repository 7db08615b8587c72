#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace lockstep {

// Bounds the connections on which one client waits for answers. Such connections are never evicted,
// so without a bound one client could shut out the probes and every other client. A sixteenth of
// the connections is kept for the probes. If there are several clients, each may have three
// quarters of what the others leave. Clients are numbered from zero. I/O thread only.
class AnswerQuota {
 public:
  AnswerQuota(std::size_t connections, int clients)
      : most_(connections - std::min(connections - 1, (connections + 15) / 16)), held_(clients) {}

  [[nodiscard]] bool TryTake(int client) {
    std::size_t& own = held_[client];
    const std::size_t left = most_ - (total_ - own);
    if (own >= (held_.size() == 1 ? left : left - left / 4)) return false;
    ++own;
    ++total_;
    return true;
  }

  void Release(int client) {
    --held_[client];
    --total_;
  }

 private:
  std::size_t most_;
  std::vector<std::size_t> held_;
  std::size_t total_ = 0;
};

}  // namespace lockstep
