#include <cctype>
#include <memory>
#include <optional>

#include "base/json.h"
#include "base/log.h"
#include "base/log_form.h"
#include "base/system.h"
#include "cli/flags/groups.h"
#include "cli/parsing/flag_values.h"
#include "protocol/requests/field.h"

namespace lockstep {
namespace {

// Takes Python's names of levels, and uvicorn's. An error that stops the start is shown at any
// level.
LogLevel ReadLevel(std::string name) {
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return ReadChoice<LogLevel>(name, {{"notset", LogLevel::kDebug},
                                     {"trace", LogLevel::kDebug},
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
              [&](Text text) { gateway.unlogged_paths = ReadCommaList(text); });
}

// Returns the level that the config names, if any.
std::optional<LogLevel> ReadLoggingConfig(Text text) {
  const auto config = ReadObject(text);
  std::optional<LogLevel> level;
  bool for_python = false;
  for (const Field& value : Field(*config).Members(Count(*config))) {
    const std::string_view key = value.key();
    if (key == "formatter") {
      SetLogForm(ReadChoice<LogForm>(std::string(*value.String()),
                                     {{"text", LogForm::kText}, {"json", LogForm::kJson}}));
    } else if (key == "log_level") {
      level = ReadLevel(std::string(*value.String()));
    } else if (key == "configure_logging" || key == "pylogging_config_file") {
      for_python = true;
    } else {
      value.Refuse("is not formatter or log_level.");
    }
  }
  if (for_python) {
    LogInfo(
        "--logging-config has no effect but for formatter and log_level: Python's logging is not "
        "used. Set formatter to json for JSON logs.");
  }
  return level;
}

}  // namespace

// --log-level overrides the config, and the config overrides the variable.
void AddLogFormFlags(FlagSet& flags) {
  const auto level = std::make_shared<std::optional<LogLevel>>();
  flags.Value("--logging-config", "JSON", R"('{"formatter": "json"}' logs JSON. Also log_level)",
              [level](Text text) { *level = ReadLoggingConfig(text); });
  flags.Value("--log-level", "LEVEL",
              "debug, info, warning or error (default: $VLLM_LOGGING_LEVEL, or info)",
              [level](Text text) { *level = ReadLevel(text); });
  flags.Then([level] {
    try {
      if (const auto name = GetEnv("VLLM_LOGGING_LEVEL"); name && !*level)
        *level = ReadLevel(*name);
    } catch (const Error& error) {
      throw Error("VLLM_LOGGING_LEVEL: {}", error.what());
    }
    if (*level) SetLogLevel(**level);
  });
}

void AddLoggingFlags(FlagSet& flags, ServeOptions& options) {
  RequestLogOptions& requests = options.request_log;
  flags.Group("Logs");
  flags.Toggle("--disable-log-stats", "Do not log throughput and acceptance", [&](bool on) {
    if (on) options.stats_interval.reset();
  });
  AddAccessLogFlags(flags, options.gateway);
  flags.Toggle("--enable-log-requests", "Log each request's settings; at debug, its prompt too",
               [&](bool on) { requests.enabled = on; });
  flags.Value("--max-log-len", "N", "Bytes and token ids of such a prompt (default: all)",
              [&](Text text) { requests.max_length = ReadInt(text, 0); });
}

}  // namespace lockstep
