#include "cli/serve_flags.h"

#include "base/error.h"
#include "cli/flags/groups.h"

namespace lockstep {

std::optional<ServeOptions> ParseServeFlags(FlagSet& flags,
                                            const std::vector<std::string>& arguments) {
  ServeOptions options{.service = {.model = kDefaultModel},
                       .router = {.version = LOCKSTEP_VERSION}};
  ServiceOptions& service = options.service;
  ReadEnvironment(options);

  flags.Group("Launch");
  flags.ConfigFile("YAML with flags' names as its keys. The command line beats it");
  AddModelFlags(flags, service);
  AddNumericFlags(flags, service);
  AddMemoryFlags(flags, service);
  AddDeviceFlags(flags, service.executor);
  AddSchedulingFlags(flags, service);
  AddQueueFlags(flags, service);
  AddParallelFlags(flags, service.workers.emplace());
  AddReplyFlags(flags, service);
  AddSeedFlag(flags, service.api);
  AddToolFlags(flags, service.api.dialect, service.chat);
  AddServerFlags(flags, options);
  AddLoggingFlags(flags, options);
  AddForeignFlags(flags);
  if (!flags.Parse(arguments)) return std::nullopt;
  NoteIdleVariables();

  const DialectOptions& dialect = service.api.dialect;
  if (dialect.enable_auto_tool_choice && dialect.tool_call_parser == nullptr) {
    throw ConfigError("--enable-auto-tool-choice needs --tool-call-parser.");
  }
  if (service.api.model_names.empty()) service.api.model_names = {service.model};
  return options;
}

}  // namespace lockstep
