#include "service/named_models.h"

#include <filesystem>
#include <string>
#include <system_error>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/hub/names.h"

namespace lockstep {
namespace {

bool NamesFolder(const std::string& model) {
  std::error_code absent;
  return std::filesystem::is_directory(model, absent);
}

// A checkpoint without a readable config is no speculator, and loading it will say what is wrong.
std::optional<Config> FindSpeculatorsSection(const Checkpoint& checkpoint) {
  try {
    return checkpoint.ReadConfig().FindSection("speculators_config");
  } catch (const ConfigError&) {
    return std::nullopt;
  }
}

// A file from the hub may not choose which of this machine's folders is served.
std::string ReadVerifier(const Config& speculators, const std::string& speculator) {
  const Config section = speculators.FindSection("verifier").value_or(speculators);
  std::string verifier = section.Text("name_or_path");
  if (NamesFolder(verifier) ? NamesFolder(speculator) : hub::IsRepoId(verifier)) return verifier;
  section.Refuse(
      "name_or_path",
      fmt::format("the model that a speculator drafts for must be a hub id{}. Give that model as "
                  "MODEL, and add --spec-model {}",
                  NamesFolder(speculator) ? " or a folder" : "", speculator));
}

}  // namespace

std::optional<ServiceOptions> OptionsForVerifier(const ServiceOptions& options,
                                                 const Checkpoint& named) {
  const std::optional<Config> speculators = FindSpeculatorsSection(named);
  if (!speculators) return std::nullopt;

  ServiceOptions both = options;
  both.model = ReadVerifier(*speculators, options.model);
  both.hub.revision = HubOptions{}.revision;
  if (both.tokenizer == options.model) both.tokenizer.reset();
  LogInfo("{} is a drafter for {}, so that model is served with it.", options.model, both.model);

  SpeculativeConfig& speculation = both.speculation;
  if (options.names_drafter() && speculation.model != options.model) {
    LogInfo("--speculative-config: MODEL decides the method and the drafter, as in vLLM.");
  }
  speculation.method.reset();
  speculation.subfolder.reset();
  speculation.model = options.model;
  speculation.revision = options.hub.revision;
  return both;
}

ServiceOptions WithSubfolderResolved(ServiceOptions options, const Checkpoint& named) {
  SpeculativeConfig& speculation = options.speculation;
  if (!speculation.subfolder) return options;
  const std::filesystem::path folder = named.path() / *speculation.subfolder;
  if (std::error_code absent; !exists(folder / "config.json", absent)) {
    throw ConfigError(
        R"(--speculative-config: "subfolder" is {}, but {} has no config.json. {}, or give the )"
        R"(drafter as "model".)",
        *speculation.subfolder, folder.string(),
        NamesFolder(options.model)
            ? "Name a subfolder that holds a drafter"
            : fmt::format("Subfolders are not downloaded: run hf download {} --include '{}/*'",
                          options.model, *speculation.subfolder));
  }
  speculation.model = folder.string();
  speculation.subfolder.reset();
  return options;
}

}  // namespace lockstep
