#include "executor/local_executor.h"

#include <array>
#include <bit>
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
#include "checkpoint/weight_loader.h"
#include "executor/arithmetic_revision.h"
#include "executor/device.h"
#include "executor/model_files.h"
#include "executor/model_runner.h"
#include "executor/rank_executor.h"
#include "models/model.h"
#include "parallel/exchange.h"

namespace lockstep {
namespace {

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

void LogPlan(const LoadPlan& plan, const Ops& ops, bool dummy_weights) {
  const MemoryNeeds& needs = plan.needs;
  if (needs.ranks > 1) {
    LogInfo("The model is divided among {} ranks. The sizes below are the most that one holds.",
            needs.ranks);
  }
  if (plan.drafter) {
    LogInfo("The {} drafter adds {} of weights, and {} to each token of the KV cache.",
            NameOf(*plan.drafter), FormatBytes(plan.drafter_weight_bytes),
            FormatBytes(needs.drafter_block_bytes / needs.kv.block_size));
  }
  LogInfo("Loading {}{}{} on {}: dtype {}, quantization {}, {} of weights, {} of activations.",
          plan.model_type,
          plan.stored_format.empty() ? "" : fmt::format(" ({})", plan.stored_format),
          dummy_weights ? " with random weights" : "", ops.Description(),
          NameOf(plan.numeric.dtype), NameOf(plan.numeric.quantization),
          FormatBytes(needs.weight_bytes), FormatBytes(needs.scratch_bytes));
  LogCache(needs, plan.memory);
}

std::uint64_t Fingerprint(const NumericSettings& numeric, const Config& config,
                          std::uint64_t weights) {
  Digest digest;
  // Every device gives the CPU's bits, and so has its fingerprint.
  digest.Add(kArithmeticRevision).Add(std::string_view("cpu"));
  digest.Add(NameOf(numeric.dtype)).Add(NameOf(numeric.kv_dtype)).Add(NameOf(numeric.quantization));
  digest.Add(config.Dump()).Add(weights);
  return digest.value() >> 16;
}

// Waits until all ranks have loaded, so that no step's timeout has to cover that. Returns the sum
// of their weights.
WeightSizes AwaitOthers(const RankGroup& ranks, std::uint64_t fingerprint, const WeightSizes& own) {
  const auto ours = std::bit_cast<std::int64_t>(fingerprint);
  const auto all = Exchange(ranks, std::array{ours, own.resident, own.read_per_token});
  WeightSizes sum;
  for (int rank = 0; rank < Count(all); ++rank) {
    const auto& [theirs, resident, read_per_token] = all[rank];
    if (theirs != ours) {
      throw ConfigError(
          "Ranks {} and {} differ in their checkpoint, numeric settings or kind of device. Give "
          "all ranks the same files and flags.",
          ranks.rank, rank);
    }
    sum.resident += resident;
    sum.read_per_token += read_per_token;
  }
  return sum;
}

std::unique_ptr<Executor> Load(const std::filesystem::path& folder, const ExecutorOptions& options,
                               const RankGroup& ranks) {
  ModelFiles files(folder, options, ranks.size);
  const TargetCheckpoint& target = files.target();
  Device device = OpenDevice(options, target.dtype, ranks);
  const Shard shard{ranks.rank, ranks.size, device.communicator.get()};
  const LoadPlan plan = files.Plan(device, {&shard, 1}, ranks);
  if (ranks.rank == 0) LogPlan(plan, *device.ops, options.dummy_weights);

  DeviceLoader loader(*device.ops, target.tensors, target.quantization, shard);
  Model model = BuildModel(target.architecture.blueprint, loader);
  const std::uint64_t fingerprint =
      Fingerprint(plan.numeric, target.architecture.config, loader.identity());
  ExecutorInfo info{.vocab_size = model.vocab_size(),
                    .max_model_len = plan.memory.max_model_len,
                    .cache = plan.memory.cache,
                    .fingerprint = fmt::format("fp_{:012x}", fingerprint)};
  std::optional<NeuralDrafter> drafter;
  if (files.drafter()) {
    drafter = files.drafter()->Load(*device.ops, model);
    info.drafter = DraftRunner::Describe(files.drafter()->method(), *drafter);
  }
  info.weights = AwaitOthers(ranks, fingerprint, files.weights());

  KvShape kv = plan.needs.kv;
  kv.kv_heads = model.kv.kv_heads;
  auto runner = std::make_unique<ModelRunner>(std::move(device.ops), std::move(model),
                                              std::move(drafter), kv, std::move(info), options);
  if (ranks.size == 1) return runner;
  return CreateRankExecutor(std::move(runner), std::move(device.communicator), ranks.rank);
}

}  // namespace

std::unique_ptr<Executor> CreateLocalExecutor(const std::filesystem::path& folder,
                                              const ExecutorOptions& options,
                                              const RankGroup& ranks) {
  const StandardFloatMode float_mode;  // Loading computes constants that reach the logits.
  try {
    return Load(folder, options, ranks);
  } catch (const std::bad_alloc&) {
    throw ConfigError(
        "The system refused memory while {} was loading. Raise this process's limits (ulimit -v), "
        "lower --kv-cache-memory-bytes, or use --quantization int8 or int4.",
        folder.string());
  }
}

}  // namespace lockstep
