#include "cli/serve_command.h"

#include "cli/dry_run.h"
#include "cli/parsing/config_errors.h"
#include "cli/serve_flags.h"
#include "cli/worker_command.h"
#include "server/serve.h"

namespace lockstep {

void RunServe(const std::vector<std::string>& arguments) {
  FlagSet flags("lockstep serve", "Serves a model through the OpenAI API.");
  bool dry_run = false;
  flags.Group("Launch");
  flags.Switch("--dry-run", "Print what each flag became and the memory plan, and load nothing",
               [&] { dry_run = true; });
  ServeOptions options;
  AddServeFlags(flags, options);
  try {
    if (!flags.Parse(arguments)) return;
  } catch (const ConfigErrors& errors) {
    if (dry_run) DryRun(flags, options, errors.problems());
    throw;
  }
  if (dry_run) return DryRun(flags, options, {});
  options.service.workers->node > 0 ? RunHeadless(options.service) : Serve(options);
}

}  // namespace lockstep
