#include "service/service.h"

#include <string>
#include <utility>

#include "base/log.h"
#include "engine/engine.h"
#include "service/fingerprint.h"

namespace lockstep {
namespace {

GenerationDefaults ReadDefaults(const GenerationConfigOptions& options,
                                const Checkpoint& checkpoint) {
  GenerationDefaults defaults;
  if (options.read_file) {
    defaults = options.folder ? ReadGenerationDefaults(*OpenCheckpoint(*options.folder))
                              : ReadGenerationDefaults(checkpoint);
    defaults.caps_max_tokens = options.folder.has_value();
  }
  if (options.overrides) defaults.Merge(*options.overrides, "--override-generation-config");

  const std::string list = defaults.Describe();
  if (!list.empty()) LogInfo("The generation config sets {}.", list);
  return defaults;
}

void LogSpeculation(const SpeculativeConfig& config, const std::string& description) {
  if (!config.enabled()) return LogInfo("Speculation is off.");
  LogInfo(
      "Speculation is on: {}. It never changes a reply. To turn it off, pass "
      R"(--speculative-config '{{"num_speculative_tokens": 0}}'.)",
      description);
}

}  // namespace

Service::Service(const ServiceOptions& options) : Service(FetchModel(options)) {}

Service::Service(FetchedModel fetched)
    : Service(fetched.options, *fetched.checkpoint, std::move(fetched.drafters)) {}

Service::Service(const ServiceOptions& options, const Checkpoint& checkpoint)
    : Service(options, checkpoint, std::make_unique<DrafterChoice>(options)) {}

Service::Service(const ServiceOptions& options, const Checkpoint& checkpoint,
                 std::unique_ptr<DrafterChoice> drafters)
    : options_(options),
      model_(LoadModel(options, checkpoint, std::move(drafters))),
      engine_options_(EngineOptionsOf(options, model_.executor->info().batch, model_.eos_tokens)),
      defaults_(ReadDefaults(options.generation, checkpoint)),
      chat_(model_.tokenizer.get(), model_.tokenizer_config, options.chat,
            options.api.dialect.tool_call_parser),
      dialect_(ChooseDialect(options.api.dialect, chat_.call_markup(), model_.tokenizer.get())) {
  if (model_.tokenizer) grammars_.emplace(*model_.tokenizer, model_.executor->info().vocab_size);
  LogSpeculation(options.speculation, DescribeSpeculation());
  if (!options.async_scheduling) {
    LogInfo("Scheduling is synchronous: the device waits while the engine does its own work.");
  }
}

std::string Service::DescribeSpeculation() const {
  const std::optional<DrafterInfo>& drafter = model_.executor->info().drafter;
  std::string loaded = drafter ? drafter->method : "";
  const std::string& chosen = model_.drafters->chosen();
  if (!chosen.empty() && chosen != loaded) loaded += fmt::format(" ({})", chosen);
  return Describe(options_.speculation, loaded);
}

ApiContext Service::context() const {
  const ExecutorInfo& info = model_.executor->info();
  ApiContext context{.options = options_.api,
                     .model = options_.model,
                     .limits = LimitsOf(info, engine_options_),
                     .defaults = defaults_,
                     .optional_tokenizer = model_.tokenizer.get(),
                     .vocabulary = model_.vocabulary(),
                     .chat = chat_,
                     .dialect = dialect_,
                     .grammars = grammars_ ? &*grammars_ : nullptr};
  context.fingerprint = SystemFingerprint(model_, engine_options_, context);
  return context;
}

}  // namespace lockstep
