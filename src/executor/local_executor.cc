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
#include "draft/neural/drafter_checkpoint.h"
#include "executor/arithmetic_revision.h"
#include "executor/device.h"
#include "executor/load_plan.h"
#include "executor/memory_plan.h"
#include "executor/model_runner.h"
#include "models/model.h"
#include "models/registry.h"

namespace lockstep {
namespace {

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

MemoryNeeds NeedsOf(const Model& outline, const SizingLoader& loader, DType kv_dtype,
                    const ExecutorOptions& options) {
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

// What is to be loaded, and where it will fit.
struct Planned {
  MemoryNeeds needs;
  MemoryPlan memory;
  std::optional<DrafterCheckpoint> drafter;
};

Planned PlanWithDrafter(DrafterCheckpoint drafter, const Ops& ops, const Model& outline,
                        MemoryNeeds needs, const ExecutorOptions& options) {
  const auto [shapes, weight_bytes] = drafter.Survey(ops, outline);
  needs.weight_bytes += weight_bytes;
  DraftRunner::AddNeeds(shapes, outline, options.max_batch_tokens, needs);
  const MemoryPlan memory = PlanMemory(needs, options, ops.Memory());
  LogInfo("The {} drafter adds {} of weights, and {} to each token of the KV cache.",
          NameOf(drafter.method()), FormatBytes(weight_bytes),
          FormatBytes(needs.drafter_block_bytes / needs.kv.block_size));
  return {needs, memory, std::move(drafter)};
}

Planned PlanLoad(const TargetCheckpoint& target, const Ops& ops, const Model& outline,
                 const MemoryNeeds& needs, const ExecutorOptions& options) {
  const std::optional<DrafterOptions>& asked = options.drafter;
  if (asked && (asked->method || asked->folder)) {
    return PlanWithDrafter({target, asked->method, asked->folder}, ops, outline, needs, options);
  }
  // Nobody named this head, so it may not stop the start.
  if (asked && HasMtpHead(target)) {
    try {
      return PlanWithDrafter({target, DraftMethod::kMtp, {}}, ops, outline, needs, options);
    } catch (const ConfigError& error) {
      LogWarning("The checkpoint's MTP head is left out. With it: {}", error.what());
    }
  }
  return {needs, PlanMemory(needs, options, ops.Memory())};
}

void LogCache(const MemoryNeeds& needs, const MemoryPlan& plan) {
  const CacheLayout& cache = plan.cache;
  LogInfo("KV cache: {} tokens of {} in blocks of {}, up to {} as it fills; max_model_len {}.",
          plan.cache_tokens, NameOf(needs.kv.dtype), cache.block_size,
          FormatBytes(cache.blocks * needs.block_bytes()), plan.max_model_len);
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

std::unique_ptr<Executor> Load(const std::filesystem::path& folder, const ExecutorOptions& options,
                               LoadPlan* only_plan = nullptr) {
  const Architecture architecture = ReadArchitecture(folder, options.hf_overrides);
  const std::unique_ptr<TensorSource> source =
      options.dummy_weights ? CreateRandomTensors(architecture.dtype.value_or(DType::kBFloat16),
                                                  architecture.quantization)
                            : OpenStoredTensors(folder, architecture.quantization);
  const DType dtype =
      options.dtype.value_or(architecture.dtype.value_or(source->PrevailingDType()));
  Device device = OpenDevice(options, dtype, {});
  std::unique_ptr<Ops>& ops = device.ops;
  const NumericSettings numeric{.device = device.name,
                                .dtype = dtype,
                                .kv_dtype = options.kv_cache_dtype.value_or(dtype),
                                .quantization = options.quantization};

  // First without contents, so that a wrong tensor or size is found at once rather than after
  // minutes of reading.
  SizingLoader sizer(*ops, *source, numeric.quantization);
  const Model outline = BuildModel(architecture.blueprint, sizer);
  source->CheckAllClaimed();
  const TargetCheckpoint target{.folder = folder,
                                .architecture = architecture,
                                .tensors = *source,
                                .dtype = dtype,
                                .quantization = numeric.quantization,
                                .dummy_weights = options.dummy_weights};
  auto [needs, plan, drafter_files] =
      PlanLoad(target, *ops, outline, NeedsOf(outline, sizer, numeric.kv_dtype, options), options);
  const std::string& method = architecture.quantization.method();
  if (only_plan != nullptr) {
    *only_plan = {
        std::string(architecture.model_type), method, numeric, {}, needs, ops->Memory(), plan};
    if (drafter_files) only_plan->drafter = drafter_files->method();
    return nullptr;
  }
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
  std::optional<NeuralDrafter> drafter;
  if (drafter_files) {
    drafter = drafter_files->Load(*ops, model);
    info.drafter = DraftRunner::Describe(drafter_files->method(), *drafter);
  }
  return std::make_unique<ModelRunner>(std::move(ops), std::move(model), std::move(drafter),
                                       needs.kv, std::move(info), options);
}

}  // namespace

LoadPlan PlanFromConfig(const std::filesystem::path& folder, ExecutorOptions options, int ranks) {
  if (ranks != 1) throw ConfigError("This build runs a model on one rank.");
  CheckOptions(options);
  options.dummy_weights = true;
  LoadPlan plan;
  Load(folder, options, &plan);
  return plan;
}

std::unique_ptr<Executor> CreateLocalExecutor(const std::filesystem::path& folder,
                                              const ExecutorOptions& options,
                                              const RankGroup& ranks) {
  if (ranks.size != 1) throw ConfigError("This build runs a model on one rank.");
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
