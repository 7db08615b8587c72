#include "cli/flag_values.h"
#include "cli/flags/groups.h"

namespace lockstep {

void AddServerFlags(FlagSet& flags, ServeOptions& options) {
  flags.Group("Server");
  flags.Value("--host", "HOST", "The address to listen on (default: 0.0.0.0)",
              [&](Text text) { options.http.host = ReadNames({text}).front(); });
  flags.Value("--port", "N", "The port (default: 8000; 0 picks a free one)",
              [&](Text text) { options.http.port = ReadInt(text, 0, 65535); });
  flags.Values("--api-key", "KEY", "Bearer tokens for /v1 (default: $VLLM_API_KEY)",
               [&](const auto& keys) { options.router.api_keys = ReadNames(keys); });
  flags.Value("--max-connections", "N", "Beyond these, a client gets a 503 (default: 16384)",
              [&](Text text) { options.http.max_connections = ReadInt(text, 1); });
  flags.Value("--max-num-queued-reqs", "N", "Likewise, of unfinished requests (default: 16384)",
              [&](Text text) { options.backlog.max_requests = ReadInt(text, 1); });
  flags.Value("--shutdown-timeout", "SECONDS", "For replies to finish after SIGTERM (default: 0)",
              [&](Text text) { options.http.shutdown_timeout = ReadSeconds(text, 0); });
  flags.Value("--stall-timeout", "SECONDS", "A longer step fails /health (default: 600)",
              [&](Text text) { options.backlog.stall_timeout = ReadSeconds(text, 0.001); });
  flags.Switch("--disable-log-stats", "Do not log throughput and acceptance",
               [&] { options.stats_interval.reset(); });
  flags.Toggle("--disable-uvicorn-access-log", "Do not log each request",
               [&](bool on) { options.router.access_log = !on; });
}

}  // namespace lockstep
