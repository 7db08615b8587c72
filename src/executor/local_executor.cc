#include "executor/local_executor.h"

#include <array>
#include <limits>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/float_mode.h"
#include "base/log.h"
#include "base/system.h"
#include "checkpoint/digest.h"
#include "checkpoint/tensor_source.h"
#include "checkpoint/weight_loader.h"
#include "executor/arithmetic_revision.h"
#include "executor/memory_plan.h"
#include "executor/model_runner.h"
#include "models/model.h"
#include "models/registry.h"
#include "ops/cpu/cpu_ops.h"

namespace lockstep {
namespace {

// The options that can change a reply, with their defaults filled in.
struct NumericSettings {
  std::string_view device;
  DType dtype{};
  DType kv_dtype{};
  Quantization quantization{};
};

std::string_view NameOf(Quantization quantization) {
  constexpr std::array kNames{"none", "int8", "int4", "fp8"};
  return kNames.at(ToIndex(quantization));
}

void CheckRange(std::string_view flag, std::optional<int> value, int max) {
  if (value && (*value < 1 || *value > max)) {
    throw ConfigError("{} is {}, but it must be from 1 to {}.", flag, *value, max);
  }
}

void CheckOptions(const ExecutorOptions& options) {
  CheckRange("--threads", options.threads, 4096);
  CheckRange("--max-model-len", options.max_model_len, kMaxPositions);
  CheckRange("--max-num-batched-tokens", options.max_batch_tokens, kMaxPositions);
  CheckRange("--max-num-seqs", options.max_num_seqs, std::numeric_limits<int>::max());
  CheckRange("--block-size", options.block_size, 1 << 16);
  CheckRange("--num-gpu-blocks-override", options.blocks, 1 << 30);
  if (options.kv_cache_bytes && *options.kv_cache_bytes < 1) {
    throw ConfigError("--kv-cache-memory-bytes is {}, but it must be positive.",
                      *options.kv_cache_bytes);
  }
  if (!(options.memory_utilization > 0 && options.memory_utilization <= 1)) {
    throw ConfigError("--gpu-memory-utilization is {}, but it must be above 0 and at most 1.",
                      options.memory_utilization);
  }
}

int ChooseBlockSize(int asked) {
  const int size = RoundUp(asked, KvShape::kBlockMultiple);
  if (size != asked) {
    LogInfo("--block-size {} is rounded up to {}, a multiple of {}.", asked, size,
            KvShape::kBlockMultiple);
  }
  return size;
}

// Builds the model without its contents, so that a wrong tensor or size is found at once rather
// than after minutes of reading.
MemoryNeeds Survey(const Blueprint& blueprint, SizingLoader& loader, DType kv_dtype,
                   const ExecutorOptions& options) {
  const Model outline = BuildModel(blueprint, loader);
  KvShape kv = outline.kv;
  kv.block_size = ChooseBlockSize(options.block_size);
  kv.dtype = kv_dtype;
  return {.weight_bytes = loader.bytes(),
          .scratch_bytes = ModelRunner::WorkingBytes(outline, options.max_batch_tokens),
          .kv = kv,
          .windows = outline.windows,
          .state_bytes = outline.state.BytesPerSlot(),
          .positions = outline.rope.positions};
}

void LogCache(const MemoryNeeds& needs, const MemoryPlan& plan) {
  const CacheLayout& cache = plan.cache;
  LogInfo("KV cache: {} tokens of {} in blocks of {}, up to {} as it fills; max_model_len {}.",
          plan.cache_tokens, NameOf(needs.kv.dtype), cache.block_size,
          FormatBytes(cache.blocks * needs.kv.BytesPerBlock()), plan.max_model_len);
  if (cache.state_slots == 0) return;
  LogInfo("Recurrent state: {} slots of {} for running requests and cached prefixes, up to {}.",
          cache.state_slots, FormatBytes(needs.state_bytes),
          FormatBytes(cache.state_slots * needs.state_bytes));
}

std::string Fingerprint(const NumericSettings& numeric, const Config& config,
                        std::uint64_t weights) {
  Digest digest;
  digest.Add(kArithmeticRevision).Add(numeric.device);
  digest.Add(NameOf(numeric.dtype)).Add(NameOf(numeric.kv_dtype)).Add(NameOf(numeric.quantization));
  digest.Add(config.Dump()).Add(weights);
  return fmt::format("fp_{:012x}", digest.value() >> 16);
}

std::unique_ptr<Executor> Load(const std::filesystem::path& folder,
                               const ExecutorOptions& options) {
  const Architecture architecture = ReadArchitecture(folder, options.hf_overrides);
  const std::unique_ptr<TensorSource> source =
      options.dummy_weights ? CreateRandomTensors(architecture.dtype.value_or(DType::kBFloat16),
                                                  architecture.quantization)
                            : OpenStoredTensors(folder, architecture.quantization);
  const DType dtype =
      options.dtype.value_or(architecture.dtype.value_or(source->PrevailingDType()));
  const NumericSettings numeric{.device = "cpu",
                                .dtype = dtype,
                                .kv_dtype = options.kv_cache_dtype.value_or(dtype),
                                .quantization = options.quantization};
  std::unique_ptr<Ops> ops =
      cpu::CreateCpuOps({.threads = options.threads ? *options.threads : UsableCores(),
                         .isa = options.isa ? *options.isa : cpu::ChooseIsa(),
                         .dtype = dtype});

  SizingLoader sizer(*ops, *source, numeric.quantization);
  const MemoryNeeds needs = Survey(architecture.blueprint, sizer, numeric.kv_dtype, options);
  source->CheckAllClaimed();
  const MemoryPlan plan = PlanMemory(needs, options, ops->Memory());
  const std::string& method = architecture.quantization.method();
  LogInfo("Loading {}{}{} on {}: dtype {}, quantization {}, {} of weights, {} of activations.",
          architecture.model_type, method.empty() ? "" : fmt::format(" ({})", method),
          options.dummy_weights ? " with random weights" : "", ops->Description(), NameOf(dtype),
          NameOf(numeric.quantization), FormatBytes(needs.weight_bytes),
          FormatBytes(needs.scratch_bytes));
  LogCache(needs, plan);

  DeviceLoader loader(*ops, *source, numeric.quantization);
  Model model = BuildModel(architecture.blueprint, loader);
  ExecutorInfo info{.vocab_size = model.vocab_size(),
                    .max_model_len = plan.max_model_len,
                    .cache = plan.cache,
                    .fingerprint = Fingerprint(numeric, architecture.config, loader.identity()),
                    .weights = {sizer.bytes(), sizer.bytes_per_token()}};
  return std::make_unique<ModelRunner>(std::move(ops), std::move(model), needs.kv, std::move(info),
                                       options);
}

}  // namespace

std::unique_ptr<Executor> CreateLocalExecutor(const std::filesystem::path& folder,
                                              const ExecutorOptions& options) {
  CheckOptions(options);
  const StandardFloatMode float_mode;  // Loading computes constants that reach the logits.
  try {
    return Load(folder, options);
  } catch (const std::bad_alloc&) {
    throw ConfigError(
        "The system refused memory while {} was loading. Raise this process's limits (ulimit -v), "
        "lower --kv-cache-memory-bytes, or use --quantization int8 or int4.",
        folder.string());
  }
}

}  // namespace lockstep
