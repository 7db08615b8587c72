#include "cli/serve_command.h"

#include <optional>

#include "cli/dry_run.h"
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
  const std::optional<ServeOptions> options = ParseServeFlags(flags, arguments);
  if (!options) return;
  if (dry_run) return DryRun(flags, *options);
  options->service.workers->node > 0 ? RunHeadless(options->service) : Serve(*options);
}

}  // namespace lockstep
