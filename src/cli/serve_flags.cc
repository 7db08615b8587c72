#include "cli/serve_flags.h"

#include "cli/flags/groups.h"

namespace lockstep {

void AddServeFlags(FlagSet& flags, ServeOptions& options) {
  options = {.service = {.model = kDefaultModel}, .router = {.version = LOCKSTEP_VERSION}};
  ServiceOptions& service = options.service;

  flags.Group("Launch");
  flags.ConfigFile("YAML with flags' names as its keys. The command line beats it");
  AddLogFormFlags(flags);
  AddVariables(flags, options);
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
  AddMetricsFlags(flags, options);
  AddIdleFlags(flags);
  AddRefusedFlags(flags);
  flags.Then([&service] {
    NoteIdleVariables();
    if (service.api.model_names.empty()) service.api.model_names = {service.model};
  });
}

std::optional<ServeOptions> ParseServeFlags(FlagSet& flags,
                                            const std::vector<std::string>& arguments) {
  ServeOptions options;
  AddServeFlags(flags, options);
  if (!flags.Parse(arguments)) return std::nullopt;
  return options;
}

}  // namespace lockstep
