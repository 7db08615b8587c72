#include "cli/serve_flags.h"

#include "base/error.h"
#include "base/system.h"
#include "cli/flag_values.h"
#include "cli/flags/groups.h"

namespace lockstep {
namespace {

Seconds ReadStatsInterval() {
  const std::string text = GetEnv("VLLM_LOG_STATS_INTERVAL").value_or("10");
  const auto seconds = ParseNumber<double>(text);
  if (seconds >= 0.01 && seconds <= 1e6) return Seconds(*seconds);
  throw ConfigError("VLLM_LOG_STATS_INTERVAL is \"{}\"; give seconds from 0.01 to 1000000.", text);
}

}  // namespace

std::optional<ServeOptions> ParseServeFlags(FlagSet& flags,
                                            const std::vector<std::string>& arguments) {
  ServeOptions options{.model = {.model = kDefaultModel},
                       .router = {.version = LOCKSTEP_VERSION},
                       .stats_interval = ReadStatsInterval()};
  if (const auto key = GetEnv("VLLM_API_KEY")) options.router.api_keys = {*key};

  AddModelFlags(flags, options.model);
  AddNumericFlags(flags, options.model);
  AddMemoryFlags(flags, options.model.executor, options.engine);
  AddSchedulingFlags(flags, options.model.executor, options.engine);
  AddQueueFlags(flags, options.engine);
  AddParallelFlags(flags, options.model.workers.emplace());
  AddReplyFlags(flags, options);
  AddToolFlags(flags, options.api.dialect, options.chat);
  AddServerFlags(flags, options);
  AddForeignFlags(flags);
  if (!flags.Parse(arguments)) return std::nullopt;

  const DialectOptions& dialect = options.api.dialect;
  if (dialect.enable_auto_tool_choice && dialect.tool_call_parser == CallFormat::kNone) {
    throw ConfigError("--enable-auto-tool-choice needs --tool-call-parser.");
  }
  if (options.api.model_names.empty()) options.api.model_names = {options.model.model};
  return options;
}

}  // namespace lockstep
