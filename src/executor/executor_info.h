#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cache/cache_layout.h"
#include "draft/step_cost.h"
#include "executor/batch_limits.h"
#include "ops/arithmetic.h"

namespace lockstep {

// A drafter that runs on the device.
struct DrafterInfo {
  std::string method;         // As in --speculative-config.
  int max_tokens = 0;         // The longest draft.
  bool one_pass = false;      // It drafts all tokens at once, not one after another.
  bool rates_tokens = false;  // It tells a DraftStopper how sure it is of each.
};

// The sizes in bytes of the weights of all ranks together.
struct WeightSizes {
  std::int64_t resident = 0;
  std::int64_t read_per_token = 0;  // Without embedding tables and the experts not chosen.
  // The parts of those two that are routed experts.
  std::int64_t experts = 0;
  std::int64_t experts_per_token = 0;
};

// What was loaded and where, in words for the log.
struct LoadSummary {
  std::string model;
  std::string devices;
  std::string weights;  // This and the next two describe the rank that holds most.
  std::string cache;
  std::string state;  // Empty without recurrent layers.
};

// What the engine must know about the model and its memory.
struct ExecutorInfo {
  int vocab_size = 0;  // Rows of the model's head.
  int max_model_len = 0;
  CacheLayout cache;        // With room for one request of max_model_len.
  std::string fingerprint;  // Changes whenever the bits of a reply may change.
  WeightSizes weights;
  std::optional<DrafterInfo> drafter;
  LoadSummary summary;
  // The model runs on a GPU, which leaves the host's cores free. Server and ranks then wait for
  // each other by spinning, since waking from a sleep would keep the device idle.
  bool on_accelerator = false;
  Arithmetic arithmetic = Arithmetic::kPortable;
  BatchLimits batch;
  ExpertUse experts;
  int hidden_rows = StepCost::kCpuHiddenRows;
  std::optional<int> drafter_candidate;  // Which of the options' candidates `drafter` is.
};

}  // namespace lockstep
