#pragma once

#include <optional>

#include "checkpoint/hub.h"
#include "workers/join.h"
#include "workers/worker_options.h"

namespace lockstep {

// What is unset here comes from the server.
struct NodeOptions {
  JoinAddress server;
  std::optional<int> node;
  std::optional<workers::ModelName> model;
  std::optional<workers::ModelName> drafter;
  workers::NumericFlags numeric;
  HubOptions hub;  // All but its revision.
  std::optional<int> threads;
};

// Runs this host's ranks for a server on another, and starts them afresh whenever that restarts the
// group. Waits for the server to appear, and returns once it has ended. Throws ConfigError if this
// host is turned away, or Error if the server stays out of reach.
void RunNode(const NodeOptions& options);

}  // namespace lockstep
