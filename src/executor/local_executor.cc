#include "executor/local_executor.h"

#include <array>
#include <bit>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/float_mode.h"
#include "checkpoint/digest.h"
#include "checkpoint/weight_loader.h"
#include "executor/arithmetic_revision.h"
#include "executor/device.h"
#include "executor/load_report.h"
#include "executor/model_files.h"
#include "executor/model_runner.h"
#include "executor/rank_executor.h"
#include "models/model.h"
#include "parallel/exchange.h"

namespace lockstep {
namespace {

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
  const std::string own_device = device.ops->Description();
  if (ranks.rank == 0) LogPlan(plan, own_device);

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
  info.summary = Summarize(
      plan, ranks.size > 1 ? ranks.exchange(own_device) : std::vector<std::string>{own_device});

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
