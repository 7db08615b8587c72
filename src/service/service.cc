#include "service/service.h"

#include <string>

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

void LogSpeculation(const SpeculativeConfig& config, const ExecutorInfo& info) {
  if (!config.enabled()) return LogInfo("Speculation is off.");
  LogInfo(
      "Speculation is on: {}. It never changes a reply. To turn it off, pass "
      R"(--speculative-config '{{"num_speculative_tokens": 0}}'.)",
      Describe(config, info.drafter ? info.drafter->method : ""));
}

}  // namespace

Service::Service(const ServiceOptions& options) : Service(options, *FetchCheckpoint(options)) {}

Service::Service(const ServiceOptions& options, const Checkpoint& checkpoint)
    : options_(options),
      model_(LoadModel(options, checkpoint)),
      engine_options_(EngineOptionsOf(options, model_.executor->info().batch, model_.eos_tokens)),
      defaults_(ReadDefaults(options.generation, checkpoint)),
      chat_(model_.tokenizer.get(), model_.tokenizer_config, options.chat,
            options.api.dialect.tool_call_parser),
      dialect_(ChooseDialect(options.api.dialect, chat_.call_markup())) {
  if (model_.tokenizer) grammars_.emplace(*model_.tokenizer, model_.executor->info().vocab_size);
  LogSpeculation(options.speculation, model_.executor->info());
  if (!options.async_scheduling) {
    LogInfo("Scheduling is synchronous: the device waits while the engine does its own work.");
  }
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
