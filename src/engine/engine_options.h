#pragma once

#include <optional>
#include <vector>

#include "base/clock.h"
#include "base/ids.h"
#include "draft/speculative_config.h"
#include "ops/sample.h"

namespace lockstep {

// With kFcfs, a request may not have a priority.
enum class SchedulingPolicy { kFcfs, kPriority };

struct SchedulerOptions {
  SchedulingPolicy policy = SchedulingPolicy::kFcfs;
  int max_num_seqs = 256;
  int max_num_batched_tokens = 2048;
  int long_prefill_token_threshold = 0;  // The longest chunk of one prompt; zero sets no limit.
  // While any request decodes, prefill may lengthen a step by about this much.
  Seconds max_prefill_stall{0.1};
};

// Durations that stand in for measured ones, so that draft lengths and chunk sizes do not depend on
// the machine's load. They change no reply.
struct FixedCosts {
  Seconds step{};
  Seconds draft_pass{};
  Seconds row{};  // Positive.
};

struct EngineOptions {
  SchedulerOptions scheduler;
  SpeculativeConfig speculation;
  bool enable_prefix_caching = true;
  LogprobsMode logprobs_mode = LogprobsMode::kRawLogprobs;
  std::vector<TokenId> eos_tokens;  // The first is the tokenizer's own.
  Seconds input_timeout{300};       // How long a resumable request may stay parked.
  // Whether the engine does its own work while the device runs the next step.
  bool async_scheduling = true;
  Seconds mask_deadline{0.02};  // How long a step waits for the masks of a quick grammar.
  std::optional<FixedCosts> fixed_costs;
  std::optional<double> block_sample;  // The share of KV blocks whose ages are reported.
};

}  // namespace lockstep
