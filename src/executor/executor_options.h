#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "draft/speculative_config.h"
#include "executor/batch_limits.h"
#include "ops/arithmetic.h"
#include "ops/cpu/isa.h"
#include "ops/dtype.h"
#include "ops/weight.h"

namespace lockstep {

// A drafter with weights. At least one member is set.
struct DrafterOptions {
  std::optional<DraftMethod> method;            // If unset, the files in `folder` decide.
  std::optional<std::filesystem::path> folder;  // For every method but "mtp" and "self".
};

// kAuto takes a GPU if the machine has one, and the CPU only if it has none.
enum class DeviceChoice { kAuto, kCpu, kCuda };

std::string_view NameOf(Quantization quantization);  // As in --quantization.

using LogitsObserver = std::function<void(std::span<const float>)>;

// How a checkpoint is to be run. What is unset is chosen to suit the model and the machine.
struct ExecutorOptions {
  // The numeric settings: these alone can change a reply.
  std::optional<DType> dtype;
  std::optional<DType> kv_cache_dtype;
  // If unset, it is the card's own on a GPU, and portable on a CPU. Float32 is always portable. A
  // CPU computes a tensor core's by the scalar recipes, which only tests have time for.
  std::optional<Arithmetic> arithmetic;
  Quantization quantization = Quantization::kNone;
  bool dummy_weights = false;  // Random weights of the config's shapes; no weight file is read.
  std::string hf_overrides;    // A JSON object that patches config.json, or empty.

  std::optional<DrafterOptions> drafter;  // If it cannot be used, the start fails.
  // Without `drafter`, the first of these is loaded that suits the model and fits beside it.
  std::vector<DrafterOptions> drafter_candidates;

  DeviceChoice device = DeviceChoice::kCpu;  // The command line's default is kAuto.
  bool cuda_graphs = true;
  std::optional<int> threads;
  std::optional<cpu::Isa> isa;

  std::optional<int> max_model_len;
  std::optional<int> max_batch_tokens;
  std::optional<int> max_num_seqs;
  int block_size = 16;
  // The size of the KV cache: the first of these three that is set.
  std::optional<int> blocks;
  std::optional<std::int64_t> kv_cache_bytes;  // Recurrent state included.
  double memory_utilization = 0.9;

  // For tests.
  bool poison_stale_slots = false;      // Fill Batch::stale with NaN.
  std::optional<int> state_slots;       // If the model has recurrent layers: the most it gets.
  LogitsObserver observe_draft_logits;  // Sees each row that a draft is chosen from.

  // The limits that are set, and `defaults` for the others.
  BatchLimits batch_limits(const BatchLimits& defaults = {}) const {
    return {max_batch_tokens.value_or(defaults.tokens), max_num_seqs.value_or(defaults.sequences)};
  }
};

}  // namespace lockstep
