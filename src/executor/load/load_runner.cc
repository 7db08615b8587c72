#include "executor/load/load_runner.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <new>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/float_mode.h"
#include "base/log.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/weight_loader.h"
#include "executor/load/device.h"
#include "executor/load/drafter_candidates.h"
#include "executor/load/fingerprint.h"
#include "executor/load/load_report.h"
#include "executor/load/model_files.h"
#include "executor/model_runner.h"
#include "executor/rank_runner.h"
#include "models/model.h"
#include "parallel/exchange.h"

namespace lockstep {
namespace {

// Waits until all ranks have loaded, so that no step's timeout has to cover that. Returns the sum
// of their weights.
WeightSizes AwaitOthers(const RankGroup& ranks, const WeightSizes& own) {
  WeightSizes sum;
  for (const auto& [resident, read_per_token, experts, experts_per_token] :
       Exchange(ranks,
                std::array{own.resident, own.read_per_token, own.experts, own.experts_per_token})) {
    sum.resident += resident;
    sum.read_per_token += read_per_token;
    sum.experts += experts;
    sum.experts_per_token += experts_per_token;
  }
  return sum;
}

ExpertUse ExpertUseOf(const WeightSizes& weights) {
  if (weights.experts == 0) return {};
  const auto read = static_cast<double>(weights.experts_per_token);
  return {read / static_cast<double>(weights.experts),
          read / static_cast<double>(weights.read_per_token)};
}

// Loads the candidate that `plan` chose. If any rank cannot, all take it out of their plans.
std::optional<NeuralDrafter> LoadCandidate(ModelFiles& files, Ops& ops, const Model& model,
                                           const RankGroup& ranks, LoadPlan& plan) {
  const DrafterOptions& candidate =
      files.options().drafter_candidates[plan.drafter_candidate.value()];
  std::optional<NeuralDrafter> drafter;
  try {
    drafter = files.drafter().value().Load(ops, model);
  } catch (const ConfigError& error) {
    LogLeftOut(candidate, error.what());
  } catch (const std::bad_alloc&) {
    LogLeftOut(candidate, "The system refused memory for it.");
  }
  const auto loaded = Exchange(ranks, std::array<std::int64_t, 1>{drafter ? 1 : 0});
  if (std::ranges::all_of(loaded, [](const auto& rank) { return rank[0] == 1; })) return drafter;
  plan.drafter.reset();
  plan.drafter_candidate.reset();
  plan.needs.weight_bytes -= std::exchange(plan.drafter_weight_bytes, 0);
  plan.needs.drafter_block_bytes = 0;
  return std::nullopt;
}

std::unique_ptr<Runner> Load(const Checkpoint& checkpoint, const ExecutorOptions& options,
                             const RankGroup& ranks) {
  ModelFiles files(checkpoint, options, ranks.size);
  const TargetCheckpoint& target = files.target();
  Device device = OpenDevice(options, target.dtype, ranks);
  const Shard shard{ranks.rank, ranks.size, device.communicator.get()};
  LoadPlan plan = files.Plan(device, {&shard, 1}, ranks);
  const std::string own_device = device.ops->Description();
  if (ranks.rank == 0) LogPlan(plan, own_device);

  WeightDigest digest = StartWeightDigest(*device.ops, ranks);
  DeviceLoader loader(*device.ops, target.tensors, target.quantization, shard,
                      plan.numeric.kv_dtype, &digest);
  Model model = BuildModel(target.architecture.blueprint, loader);
  target.tensors.CheckUnchanged();
  if (ranks.rank == 0 && target.architecture.blueprint.tied_head && model.head != model.embedding) {
    LogInfo(
        "The config ties the output head to the embedding, but the checkpoint stores another "
        "lm_head. That one is used, as in transformers and vLLM.");
  }
  ExecutorInfo info{.vocab_size = model.vocab_size(),
                    .max_model_len = plan.memory.max_model_len,
                    .cache = plan.memory.cache,
                    .on_accelerator = device.name != "cpu",
                    .arithmetic = plan.numeric.arithmetic,
                    .batch = files.options().batch_limits(),
                    .hidden_rows = device.hidden_rows};
  std::optional<NeuralDrafter> drafter;
  if (plan.drafter_candidate) {
    drafter = LoadCandidate(files, *device.ops, model, ranks, plan);
  } else if (files.drafter()) {
    drafter = files.drafter()->Load(*device.ops, model);
  }
  if (drafter) info.drafter = DraftRunner::Describe(plan.drafter.value(), *drafter);
  info.drafter_candidate = plan.drafter_candidate;
  info.weights = AwaitOthers(ranks, files.weights());
  info.experts = ExpertUseOf(info.weights);
  info.fingerprint = AgreeOnFingerprint(ranks, plan.numeric, target.architecture.config,
                                        model.ropes.specs(), digest);
  info.summary = Summarize(
      plan, ranks.size > 1 ? ranks.exchange(own_device) : std::vector<std::string>{own_device});

  auto runner = std::make_unique<ModelRunner>(std::move(device.ops), std::move(model),
                                              std::move(drafter), std::move(info), files.options());
  if (ranks.size == 1) return runner;
  return CreateRankRunner(std::move(runner), std::move(device.communicator), ranks.rank);
}

}  // namespace

std::unique_ptr<Runner> LoadRunnerFrom(const Checkpoint& checkpoint, const ExecutorOptions& options,
                                       const RankGroup& ranks) {
  const StandardFloatMode float_mode;  // Loading computes constants that reach the logits.
  try {
    return Load(checkpoint, options, ranks);
  } catch (const std::bad_alloc&) {
    // A drafter that nobody asked for may have taken what the caches then lacked.
    if (ranks.size == 1 && !options.drafter_candidates.empty()) {
      LogWarning("The system refused memory, so the model is loaded again without a drafter.");
      ExecutorOptions alone = options;
      alone.drafter_candidates.clear();
      return LoadRunnerFrom(checkpoint, alone, ranks);
    }
    throw ConfigError(
        "The system refused memory while {} was loading. Raise this process's limits (ulimit -v), "
        "lower --kv-cache-memory-bytes, or use --quantization int8 or int4.",
        checkpoint.path().string());
  }
}

std::unique_ptr<Runner> LoadRunner(const std::filesystem::path& path,
                                   const ExecutorOptions& options, const RankGroup& ranks) {
  return LoadRunnerFrom(*OpenCheckpoint(path), options, ranks);
}

}  // namespace lockstep
