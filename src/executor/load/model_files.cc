#include "executor/load/model_files.h"

#include <algorithm>
#include <array>
#include <limits>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/weight_loader.h"
#include "executor/load/drafter_candidates.h"
#include "executor/model_runner.h"
#include "models/embedding_scale.h"
#include "parallel/exchange.h"

namespace lockstep {
namespace {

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

Architecture ReadChecked(const Checkpoint& checkpoint, const ExecutorOptions& options, int ranks) {
  CheckOptions(options);
  Architecture architecture = ReadArchitecture(checkpoint, options.hf_overrides);
  ChooseRopeForContext(options.max_model_len, architecture.blueprint);
  if (const int most = MaxRanks(architecture.blueprint); ranks < 1 || ranks > most) {
    throw ConfigError(
        "--tensor-parallel-size is {0}, but the model has {1} query heads, and each rank needs "
        "one. Choose a size from 1 to {1}.",
        ranks, most);
  }
  return architecture;
}

std::unique_ptr<TensorSource> OpenTensors(const Checkpoint& checkpoint,
                                          const Architecture& architecture, bool random) {
  return random ? CreateRandomTensors(architecture.dtype.value_or(DType::kBFloat16),
                                      architecture.quantization)
                : checkpoint.OpenTensors(architecture.quantization);
}

// Read before any rank loads, since all first wait for this exchange.
HostMemory LeastMemory(const Device& device, const RankGroup& ranks) {
  const int sharers = device.shares_memory ? ranks.local_size : 1;
  const HostMemory own = device.ops->Memory();
  HostMemory least{own.total / sharers, own.available / sharers};
  for (const auto& [total, available] : Exchange(ranks, std::array{least.total, least.available})) {
    least = {std::min(least.total, total), std::min(least.available, available)};
  }
  return least;
}

// All that differs between ranks.
using Amounts = std::array<std::int64_t, 5>;

void RaiseTo(const Amounts& amounts, MemoryNeeds& needs) {
  const auto& [weights, scratch, kv_block, state, drafter_block] = amounts;
  needs.weight_bytes = std::max(needs.weight_bytes, weights);
  needs.scratch_bytes = std::max(needs.scratch_bytes, scratch);
  needs.kv_block_bytes = std::max(needs.kv_block_bytes, kv_block);
  needs.state_bytes = std::max(needs.state_bytes, state);
  needs.drafter_block_bytes = std::max(needs.drafter_block_bytes, drafter_block);
}

Amounts AmountsOf(const MemoryNeeds& needs) {
  return {needs.weight_bytes, needs.scratch_bytes, needs.kv_block_bytes, needs.state_bytes,
          needs.drafter_block_bytes};
}

MemoryNeeds GreatestNeeds(std::span<const MemoryNeeds> surveyed, const RankGroup& ranks) {
  MemoryNeeds greatest = surveyed.front();
  for (const MemoryNeeds& needs : surveyed) RaiseTo(AmountsOf(needs), greatest);
  for (const Amounts& amounts : Exchange(ranks, AmountsOf(greatest))) RaiseTo(amounts, greatest);
  return greatest;
}

}  // namespace

ModelFiles::ModelFiles(const Checkpoint& checkpoint, const ExecutorOptions& options, int ranks)
    : options_(options),
      architecture_(ReadChecked(checkpoint, options, ranks)),
      tensors_(OpenTensors(checkpoint, architecture_, options.dummy_weights)),
      target_{.stored = checkpoint,
              .architecture = architecture_,
              .tensors = *tensors_,
              .dtype =
                  options.dtype.value_or(architecture_.dtype.value_or(tensors_->PrevailingDType())),
              .quantization = options.quantization,
              .dummy_weights = options.dummy_weights} {
  RoundEmbeddingScale(target_.dtype, architecture_.blueprint);
}

LoadPlan ModelFiles::Plan(const Device& device, std::span<const Shard> shards,
                          const RankGroup& ranks) {
  const BatchLimits batch = options_.batch_limits(device.batch);
  options_.max_batch_tokens = batch.tokens;
  options_.max_num_seqs = batch.sequences;
  LoadPlan plan{.model_type = std::string(architecture_.model_type),
                .stored_format = architecture_.quantization.method(),
                .random_weights = options_.dummy_weights,
                .numeric = {.device = device.name,
                            .arithmetic = device.ops->arithmetic(),
                            .dtype = target_.dtype,
                            .kv_dtype = options_.kv_cache_dtype.value_or(target_.dtype),
                            .quantization = options_.quantization},
                .available = LeastMemory(device, ranks)};
  const int block_size = ChooseBlockSize(options_.block_size);
  std::vector<Outline> outlines;
  std::vector<MemoryNeeds> needs;
  for (const Shard& shard : shards) {
    outlines.push_back(EstimateMemory(*device.ops, shard, plan.numeric.kv_dtype, block_size));
    MemoryNeeds& own = outlines.back().needs;
    own.scratch_bytes += device.working_bytes;
    own.owns_memory = !device.shares_memory;
    needs.push_back(own);
  }
  tensors_->CheckAllClaimed();
  plan.needs = GreatestNeeds(needs, ranks);

  const auto open_drafter = [&](const DrafterOptions& drafter) {
    drafter_.emplace(target_, drafter.method, drafter.folder);
    return GreatestNeeds(NeedsWithDrafter(*device.ops, outlines), ranks);
  };
  if (options_.drafter) {
    const MemoryNeeds with = open_drafter(*options_.drafter);
    AddDrafter(with, PlanMemory(with, options_, plan.available), plan);
    return plan;
  }
  plan.memory = PlanMemory(plan.needs, options_, plan.available);
  for (int i = 0; i < Count(options_.drafter_candidates); ++i) {
    const DrafterOptions& candidate = options_.drafter_candidates[i];
    if (!SuitsModel(candidate, target_, plan)) continue;
    const std::int64_t mapping_limit = LeastMappingLimit(ranks);
    try {
      const MemoryNeeds with = open_drafter(candidate);
      AddDrafter(with, FitCandidate(candidate, with, plan, options_, mapping_limit), plan);
      plan.drafter_candidate = i;
      break;
    } catch (const ConfigError& error) {
      if (ranks.rank == 0) LogLeftOut(candidate, error.what());
      drafter_.reset();
    }
  }
  return plan;
}

ModelFiles::Outline ModelFiles::EstimateMemory(const Ops& ops, const Shard& shard, DType kv_dtype,
                                               int block_size) {
  SizingLoader sizer(ops, *tensors_, options_.quantization, shard, kv_dtype);
  Model model = BuildModel(architecture_.blueprint, sizer);
  MemoryNeeds needs{
      .weight_bytes = sizer.bytes(),
      .scratch_bytes = ModelRunner::WorkingBytes(model, options_.batch_limits().tokens),
      .block_size = block_size,
      .kv_block_bytes = SharedBlockBytes(WithBlockSize(model.kv, block_size)),
      .windows = model.windows,
      .state_bytes = model.state.BytesPerSlot(),
      .positions = architecture_.blueprint.positions,
      .ranks = shard.size};
  weights_ = {sizer.bytes(), sizer.bytes_per_token(), sizer.expert_bytes(),
              sizer.expert_bytes_per_token()};
  return {std::move(model), std::move(needs)};
}

std::vector<MemoryNeeds> ModelFiles::NeedsWithDrafter(const Ops& ops,
                                                      std::span<const Outline> outlines) {
  std::vector<MemoryNeeds> all;
  for (const Outline& outline : outlines) {
    const auto [shapes, weight_bytes] = drafter_.value().EstimateMemory(ops, outline.model);
    MemoryNeeds& needs = all.emplace_back(outline.needs);
    needs.weight_bytes += weight_bytes;
    DraftRunner::AddNeeds(shapes, outline.model, options_.batch_limits().tokens, needs);
  }
  return all;
}

void ModelFiles::AddDrafter(const MemoryNeeds& needs, MemoryPlan memory, LoadPlan& plan) const {
  plan.memory = std::move(memory);
  plan.drafter = drafter_.value().method();
  plan.drafter_weight_bytes = needs.weight_bytes - plan.needs.weight_bytes;
  plan.needs = needs;
}

}  // namespace lockstep
