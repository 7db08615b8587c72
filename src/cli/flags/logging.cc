#include <cctype>
#include <sstream>

#include "base/lines.h"
#include "base/log.h"
#include "cli/flags/groups.h"
#include "cli/parsing/flag_values.h"

namespace lockstep {
namespace {

// Takes Python's names of levels, and uvicorn's. An error that stops the start is shown at any
// level.
LogLevel ReadLevel(std::string name) {
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return ReadChoice<LogLevel>(name, {{"trace", LogLevel::kDebug},
                                     {"debug", LogLevel::kDebug},
                                     {"info", LogLevel::kInfo},
                                     {"warning", LogLevel::kWarning},
                                     {"warn", LogLevel::kWarning},
                                     {"error", LogLevel::kError},
                                     {"critical", LogLevel::kError}});
}

void AddAccessLogFlags(FlagSet& flags, GatewayOptions& gateway) {
  flags.Toggle("--disable-uvicorn-access-log", "Do not log each response's status",
               [&](bool on) { gateway.access_log = !on; });
  flags.Value("--uvicorn-log-level", "LEVEL", "warning, error and critical do the same",
              [&](Text text) { gateway.access_log &= ReadLevel(text) <= LogLevel::kInfo; });
  flags.Value("--disable-access-log-for-endpoints", "PATHS", "Such as /health,/metrics",
              [&](Text text) {
                std::istringstream list(text);
                for (std::string path; std::getline(list, path, ',');) {
                  if (!Trimmed(path).empty()) gateway.unlogged_paths.emplace_back(Trimmed(path));
                }
              });
}

}  // namespace

void AddLoggingFlags(FlagSet& flags, ServeOptions& options) {
  RequestLogOptions& requests = options.request_log;
  flags.Group("Logs");
  flags.Value("--log-level", "LEVEL",
              "debug, info, warning or error (default: $VLLM_LOGGING_LEVEL, or info)",
              [](Text text) { SetLogLevel(ReadLevel(text)); });
  flags.SetVariable("--log-level", "VLLM_LOGGING_LEVEL");
  flags.Switch("--disable-log-stats", "Do not log throughput and acceptance",
               [&] { options.stats_interval.reset(); });
  AddAccessLogFlags(flags, options.gateway);
  flags.Toggle("--disable-log-requests", "The older opposite of the next",
               [&](bool on) { requests.enabled = !on; });
  flags.Toggle("--enable-log-requests", "Log each request's settings; at debug, its prompt too",
               [&](bool on) { requests.enabled = on; });
  flags.Value("--max-log-len", "N", "Bytes and token ids of such a prompt (default: all)",
              [&](Text text) { requests.max_length = ReadInt(text, 0); });
}

}  // namespace lockstep
