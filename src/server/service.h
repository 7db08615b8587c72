#pragma once

#include <optional>

#include "checkpoint/generation_config.h"
#include "engine/engine_options.h"
#include "engine/served_model.h"
#include "protocol/api_context.h"
#include "protocol/chat/chat_prompt.h"
#include "server/serve.h"

namespace lockstep {

// What a launch line comes to, short of threads and sockets: the loaded model, and all that turns
// a request's body into work for an engine.
class Service {
 public:
  // Throws ConfigError.
  explicit Service(const ServeOptions& options);

  const ServedModel& model() const { return model_; }
  const EngineOptions& engine_options() const { return options_.engine; }

  // It borrows from the service.
  ApiContext context() const;

 private:
  ServeOptions options_;
  ServedModel model_;
  GenerationDefaults defaults_;
  ChatPrompter chat_;
  Dialect dialect_;
  std::optional<GrammarCompiler> grammars_;
};

}  // namespace lockstep
