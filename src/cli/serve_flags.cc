#include "cli/serve_flags.h"

#include "base/error.h"
#include "cli/flags/groups.h"

namespace lockstep {

std::optional<ServeOptions> ParseServeFlags(FlagSet& flags,
                                            const std::vector<std::string>& arguments) {
  ServeOptions options{.model = {.model = kDefaultModel}, .router = {.version = LOCKSTEP_VERSION}};
  ReadEnvironment(options);

  flags.Group("Launch");
  flags.ConfigFile("YAML with flags' names as its keys. The command line beats it");
  AddModelFlags(flags, options.model);
  AddNumericFlags(flags, options.model);
  AddMemoryFlags(flags, options.model.executor, options.engine);
  AddDeviceFlags(flags, options.model.executor);
  AddSchedulingFlags(flags, options.model.executor, options.engine);
  AddQueueFlags(flags, options.engine);
  AddParallelFlags(flags, options.model.workers.emplace());
  AddReplyFlags(flags, options);
  AddSeedFlag(flags, options.api);
  AddToolFlags(flags, options.api.dialect, options.chat);
  AddServerFlags(flags, options);
  AddLoggingFlags(flags, options);
  AddForeignFlags(flags);
  if (!flags.Parse(arguments)) return std::nullopt;
  NoteIdleVariables();

  const DialectOptions& dialect = options.api.dialect;
  if (dialect.enable_auto_tool_choice && dialect.tool_call_parser == nullptr) {
    throw ConfigError("--enable-auto-tool-choice needs --tool-call-parser.");
  }
  if (options.api.model_names.empty()) options.api.model_names = {options.model.model};
  return options;
}

}  // namespace lockstep
