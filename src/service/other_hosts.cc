#include "service/other_hosts.h"

#include <filesystem>
#include <optional>
#include <string>
#include <system_error>

namespace lockstep {
namespace {

// A path is made absolute, because another host's process has another working directory.
workers::ModelName NameForOthers(const std::string& name, const std::string& revision) {
  std::error_code no_folder;
  const bool is_folder = std::filesystem::is_directory(name, no_folder);
  return {is_folder ? std::filesystem::absolute(name).string() : name, revision};
}

}  // namespace

workers::Launch LaunchOf(const ServiceOptions& options) {
  const SpeculativeConfig& speculation = options.speculation;
  workers::Launch launch{.model = NameForOthers(options.model, options.hub.revision),
                         .numeric = workers::NumericFlagsOf(options.executor),
                         .layout = options.hub.layout};
  if (options.allows_neural_drafter() && speculation.model) {
    launch.drafter =
        NameForOthers(*speculation.model, speculation.revision.value_or(HubOptions{}.revision));
  }
  return launch;
}

NodeOptions NodeOptionsOf(const ServiceOptions& options) {
  const workers::Launch launch = LaunchOf(options);
  const int node = options.workers->node;
  return {.server = options.workers->join,
          .node = node > 0 ? std::optional(node) : std::nullopt,
          .model = launch.model,
          .drafter = launch.drafter,
          .numeric = launch.numeric,
          .hub = options.hub,
          .threads = options.executor.threads};
}

}  // namespace lockstep
