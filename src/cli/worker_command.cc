#include "cli/worker_command.h"

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <optional>

#include "base/log_output.h"
#include "cli/flags/groups.h"
#include "cli/parsing/flag_values.h"
#include "cli/serve_flags.h"
#include "service/other_hosts.h"
#include "service/served_model.h"
#include "workers/node.h"

namespace lockstep {
namespace {

JoinAddress ReadAddress(Text text) {
  const std::size_t colon = text.rfind(':');
  if (colon == 0 || colon == std::string::npos) {
    throw Error("\"{}\" is not HOST:PORT, such as 10.0.0.1:29501.", text);
  }
  std::string host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return {host, ReadInt(text.substr(colon + 1), 1, 65535)};
}

// The ranks end when this process does. It handles the signals itself, because a container's first
// process gets no signal that it does not handle.
void RunUntilSignal(const NodeOptions& options) {
  StopWaitingForLog();
  for (const int signal : {SIGINT, SIGTERM}) {
    std::signal(signal, [](int) {
      FlushLog();
      std::_Exit(EXIT_SUCCESS);
    });
  }
  RunNode(options);
}

}  // namespace

void RunWorker(const std::vector<std::string>& arguments) {
  FlagSet flags("lockstep worker",
                "Runs ranks for a server on another host. It takes that server's model and flags; "
                "give MODEL only if it is elsewhere on this host.");
  std::optional<JoinAddress> server;
  flags.Group("Worker");
  flags.Value("--join", "HOST:PORT", "The server's --master-addr and --master-port",
              [&](Text text) { server = ReadAddress(text); });
  const std::optional<ServeOptions> options = ParseServeFlags(flags, arguments);
  if (!options) return;
  if (!server) throw ConfigError("Say which server to work for, with --join HOST:PORT.");

  NodeOptions node = NodeOptionsOf(options->service);
  node.server.host = server->host;
  node.server.port = server->port;
  const auto names_it = [&](Text argument) { return argument.ends_with(node.model->name); };
  if (node.model->name == kDefaultModel && std::ranges::none_of(arguments, names_it)) {
    node.model.reset();
  }
  RunUntilSignal(node);
}

void RunHeadless(const ServiceOptions& options) {
  const WorkerOptions& workers = *options.workers;
  if (workers.node >= workers.nodes) {
    throw ConfigError("--node-rank is {}, but it must be below --nnodes, which is {}.",
                      workers.node, workers.nodes);
  }
  RunUntilSignal(NodeOptionsOf(ResolveNames(options)));
}

}  // namespace lockstep
