#pragma once

#include <memory>
#include <optional>
#include <string>

#include "checkpoint/generation_config.h"
#include "engine/engine_options.h"
#include "protocol/api_context.h"
#include "protocol/chat/chat_prompt.h"
#include "service/served_model.h"
#include "service/service_options.h"

namespace lockstep {

// What the server, the library and `lockstep check` share: the loaded model, and all that turns a
// request into work for an engine. It has no sockets, and its owner starts the engine.
class Service {
 public:
  // Loads the checkpoint that `options` name, or the given one in its place. Throws ConfigError.
  explicit Service(const ServiceOptions& options);
  Service(const ServiceOptions& options, const Checkpoint& checkpoint);
  explicit Service(FetchedModel fetched);

  const ServedModel& model() const { return model_; }
  const EngineOptions& engine_options() const { return engine_options_; }

  // The drafters in words, for the log.
  std::string DescribeSpeculation() const;

  // The result borrows from the service.
  ApiContext context() const;

 private:
  Service(const ServiceOptions& options, const Checkpoint& checkpoint,
          std::unique_ptr<DrafterChoice> drafters);

  ServiceOptions options_;
  ServedModel model_;
  EngineOptions engine_options_;
  GenerationDefaults defaults_;
  ChatPrompter chat_;
  Dialect dialect_;
  std::optional<GrammarCompiler> grammars_;
};

}  // namespace lockstep
