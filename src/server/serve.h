#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "base/clock.h"
#include "base/json_fwd.h"
#include "engine/engine_options.h"
#include "engine/served_model.h"
#include "protocol/api_context.h"
#include "protocol/chat/chat_prompt.h"
#include "server/backlog.h"
#include "server/http/gateway.h"
#include "server/http/http_server.h"
#include "server/router.h"
#include "server/telemetry/request_log.h"

namespace lockstep {

// Where requests get the sampling values that they leave out.
struct GenerationConfigOptions {
  bool read_file = true;
  std::optional<std::filesystem::path>
      folder;                             // Of generation_config.json; by default the model's.
  std::shared_ptr<const Json> overrides;  // If set, an object.
};

struct ServeOptions {
  HttpOptions http;
  ModelOptions model;
  EngineOptions engine;  // Its eos_tokens come from the model.
  GenerationConfigOptions generation;
  ChatOptions chat;
  ApiOptions api;
  GatewayOptions gateway;
  RouterOptions router;
  RequestLogOptions request_log;
  BacklogOptions backlog;
  std::optional<Seconds> stats_interval;  // If set, throughput is logged this often.
};

// Loads the model and serves it until SIGINT or SIGTERM. Throws ConfigError.
void Serve(const ServeOptions& options);

}  // namespace lockstep
