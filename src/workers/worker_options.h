#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "base/clock.h"

namespace lockstep {

// Where the server listens for the ranks of other hosts, and what proves each side to the other.
struct JoinAddress {
  std::string host = "127.0.0.1";
  int port = 29501;
  std::string secret;  // May be empty on loopback.
};

// How the ranks run as processes of their own.
struct WorkerOptions {
  int ranks = 1;
  int nodes = 1;  // Divides `ranks`. The server's host is the first, and the others join it.
  int node = 0;   // This host. Any but the first has no executor, and calls RunNode.
  JoinAddress join;
  Seconds timeout{30};          // A rank that is silent for this long is dead.
  Seconds stall_timeout{600};   // No sound call takes so long.
  int max_failed_restarts = 5;  // In a row.
  // Called on another thread once the executor has given up.
  std::function<void()> on_failure;
  // Its main function must hand over to RunRank if IsRank says so.
  std::filesystem::path program = "/proc/self/exe";

  // How long one restart waits for the other hosts.
  Seconds rejoin_timeout() const { return 10 * timeout; }
  // A call that takes this long hangs. Probes have been failing for a while by then.
  Seconds call_timeout() const { return stall_timeout + 10 * timeout; }
};

}  // namespace lockstep
