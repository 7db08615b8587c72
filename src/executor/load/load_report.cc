#include "executor/load/load_report.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/log.h"
#include "base/system.h"

namespace lockstep {
namespace {

std::string DescribeCheckpoint(const LoadPlan& plan) {
  return fmt::format("{}{}{}", plan.model_type,
                     plan.stored_format.empty() ? "" : fmt::format(" ({})", plan.stored_format),
                     plan.random_weights ? " with random weights" : "");
}

std::string DescribeDevices(std::span<const std::string> devices) {
  if (devices.size() == 1) return devices.front();
  if (std::ranges::count(devices, devices.front()) == Count(devices)) {
    return fmt::format("{} ranks, each on {}", devices.size(), devices.front());
  }
  return fmt::format("{} ranks, on {}", devices.size(), fmt::join(devices, "; "));
}

}  // namespace

void LogPlan(const LoadPlan& plan, const std::string& device) {
  const MemoryNeeds& needs = plan.needs;
  const CacheLayout& cache = plan.memory.cache;
  if (needs.ranks > 1) {
    LogInfo("The model is divided among {} ranks. The sizes below are the most that one holds.",
            needs.ranks);
  }
  if (plan.drafter) {
    LogInfo("The {} drafter adds {} of weights, and {} to each token of the KV cache.",
            NameOf(*plan.drafter), FormatBytes(plan.drafter_weight_bytes),
            FormatBytes(needs.drafter_block_bytes / needs.block_size));
  }
  LogInfo("Loading {} on {}: dtype {}, quantization {}, {} of weights, {} of activations.",
          DescribeCheckpoint(plan), device, NameOf(plan.numeric.dtype),
          NameOf(plan.numeric.quantization), FormatBytes(needs.weight_bytes),
          FormatBytes(needs.scratch_bytes));
  LogInfo("KV cache: {} tokens of {} in blocks of {}, up to {} as it fills; max_model_len {}.",
          plan.memory.cache_tokens, NameOf(plan.numeric.kv_dtype), cache.block_size,
          FormatBytes(plan.cache_bytes()), plan.memory.max_model_len);
  if (cache.state_slots == 0) return;
  LogInfo("Recurrent state: {} slots of {} for running requests and cached prefixes, up to {}.",
          cache.state_slots, FormatBytes(needs.state_bytes), FormatBytes(plan.state_bytes()));
}

LoadSummary Summarize(const LoadPlan& plan, std::span<const std::string> devices) {
  const NumericSettings& numeric = plan.numeric;
  const char* each = devices.size() > 1 ? " a rank" : "";
  LoadSummary summary{
      .model = fmt::format("{}, {}", DescribeCheckpoint(plan), NameOf(numeric.dtype)),
      .devices = DescribeDevices(devices),
      .weights =
          fmt::format("{}{}, and up to {} of activations", FormatBytes(plan.needs.weight_bytes),
                      each, FormatBytes(plan.needs.scratch_bytes)),
      .cache = fmt::format("up to {}{}, for {} tokens of {}", FormatBytes(plan.cache_bytes()), each,
                           plan.memory.cache_tokens, NameOf(numeric.kv_dtype))};
  if (numeric.quantization != Quantization::kNone) {
    summary.model += fmt::format(", quantised to {}", NameOf(numeric.quantization));
  }
  if (const int slots = plan.memory.cache.state_slots; slots > 0) {
    summary.state =
        fmt::format("up to {}{}, in {} slots", FormatBytes(plan.state_bytes()), each, slots);
  }
  return summary;
}

}  // namespace lockstep
