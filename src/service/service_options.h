#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/ids.h"
#include "base/json_fwd.h"
#include "checkpoint/hub.h"
#include "draft/speculative_config.h"
#include "engine/engine_options.h"
#include "executor/executor_options.h"
#include "protocol/api_context.h"
#include "protocol/chat/chat_prompt.h"
#include "workers/worker_options.h"

namespace lockstep {

// Where requests get the sampling values that they leave out.
struct GenerationConfigOptions {
  bool read_file = true;
  // The folder of generation_config.json, if the checkpoint's own is not to be used.
  std::optional<std::filesystem::path> folder;
  std::shared_ptr<const Json> overrides;  // If set, an object.
};

// Every setting that the server and the library share, each stored once. A layer that needs a
// setting in options of its own gets those from a function of this struct: EngineOptionsOf below,
// ExecutorOptionsOf in served_model.cc, and the two of other_hosts.h.
struct ServiceOptions {
  std::string model;                     // A folder or a hub id.
  std::optional<std::string> tokenizer;  // A folder or a hub id; by default the model's.
  // --quantization, if it may name the format in which the checkpoint is already stored.
  std::optional<std::string> stored_format;
  HubOptions hub;

  // Its limits on a batch bind the scheduler too. Its drafters derive from `speculation`.
  ExecutorOptions executor;
  SpeculativeConfig speculation;
  std::optional<WorkerOptions> workers;  // Without them, the model runs in this process.

  // The settings of the engine alone. EngineOptions explains them and has their defaults.
  SchedulingPolicy scheduling_policy = SchedulerOptions{}.policy;
  int long_prefill_token_threshold = SchedulerOptions{}.long_prefill_token_threshold;
  bool enable_prefix_caching = EngineOptions{}.enable_prefix_caching;
  LogprobsMode logprobs_mode = EngineOptions{}.logprobs_mode;
  Seconds input_timeout = EngineOptions{}.input_timeout;
  bool async_scheduling = EngineOptions{}.async_scheduling;
  Seconds mask_deadline = EngineOptions{}.mask_deadline;
  std::optional<FixedCosts> fixed_costs;
  std::optional<double> block_sample;

  GenerationConfigOptions generation;
  ChatOptions chat;
  ApiOptions api;

  // Whether speculation may use a drafter with weights, and not only the lookups.
  bool allows_neural_drafter() const;
  // If it does not, a DrafterChoice finds one.
  bool names_drafter() const {
    return speculation.method || speculation.model || speculation.subfolder;
  }
};

// The options of an engine whose executor was loaded with `options`, and has the limits `batch`.
// `eos_tokens` are the model's.
EngineOptions EngineOptionsOf(const ServiceOptions& options, const BatchLimits& batch,
                              std::vector<TokenId> eos_tokens);

}  // namespace lockstep
