#include "server/service.h"

#include <string>

#include "base/log.h"
#include "engine/engine.h"

namespace lockstep {
namespace {

GenerationDefaults ReadDefaults(const GenerationConfigOptions& options, const ServedModel& model) {
  GenerationDefaults defaults;
  if (options.read_file) defaults = ReadGenerationDefaults(options.folder.value_or(model.folder));
  if (options.overrides) defaults.Merge(*options.overrides, "--override-generation-config");

  std::string list;
  const auto mention = [&](const char* name, const auto& value) {
    if (value) list += fmt::format("{}{} {}", list.empty() ? "" : ", ", name, *value);
  };
  mention("temperature", defaults.temperature);
  mention("top_p", defaults.top_p);
  mention("top_k", defaults.top_k);
  mention("min_p", defaults.min_p);
  mention("repetition_penalty", defaults.repetition_penalty);
  mention("max_new_tokens", defaults.max_new_tokens);
  if (!list.empty()) LogInfo("The generation config sets {}.", list);
  return defaults;
}

ServedModel LoadWithDrafter(const ServeOptions& options) {
  ModelOptions model = options.model;
  model.speculation = options.engine.speculation;
  return LoadModel(model);
}

void LogSpeculation(const SpeculativeConfig& config, const ExecutorInfo& info) {
  if (!config.enabled()) return LogInfo("Speculation is off.");
  LogInfo(
      "Speculation is on: {}. It never changes a reply. To turn it off, pass "
      R"(--speculative-config '{{"num_speculative_tokens": 0}}'.)",
      Describe(config, info.drafter ? info.drafter->method : ""));
}

}  // namespace

Service::Service(const ServeOptions& options)
    : options_(options),
      model_(LoadWithDrafter(options)),
      defaults_(ReadDefaults(options.generation, model_)),
      chat_(model_.tokenizer_config, options.chat),
      dialect_(ChooseDialect(options.api.dialect, chat_.call_format())) {
  if (model_.tokenizer) grammars_.emplace(*model_.tokenizer, model_.executor->info().vocab_size);
  options_.engine.eos_tokens = model_.eos_tokens;
  LogSpeculation(options_.engine.speculation, model_.executor->info());
}

ApiContext Service::context() const {
  const ExecutorInfo& info = model_.executor->info();
  return {.options = options_.api,
          .model = options_.model.model,
          .fingerprint = info.fingerprint,
          .limits = LimitsOf(info, options_.engine),
          .defaults = defaults_,
          .optional_tokenizer = model_.tokenizer.get(),
          .vocabulary = model_.vocabulary(),
          .chat = chat_,
          .dialect = dialect_,
          .grammars = grammars_ ? &*grammars_ : nullptr};
}

}  // namespace lockstep
