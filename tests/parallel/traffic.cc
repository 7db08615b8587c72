#include "traffic.h"

#include <algorithm>
#include <utility>

#include "checkpoint/checkpoint_folder.h"
#include "executor/load/device.h"
#include "executor/model_runner.h"
#include "models/registry.h"

namespace lockstep::test {
namespace {

// Stands in for other ranks whose results are all zero.
struct Counter final : Communicator {
  void AllGather(std::span<const SplitMatrix> matrices) override {
    ++traffic.exchanges;
    for (const auto& [matrix, bounds, most_rows] : matrices) {
      traffic.floats += std::int64_t{matrix.rows} * bounds.back();
      for (int row = 0; row < matrix.rows; ++row) {
        std::fill(matrix.Row(row) + bounds[1], matrix.Row(row) + bounds.back(), 0.0F);
      }
    }
  }

  Traffic traffic;
};

}  // namespace

Traffic MeasureTraffic(const std::filesystem::path& folder, int ranks, int tokens) {
  const ExecutorOptions options{.threads = 1, .max_batch_tokens = tokens};
  const Architecture architecture = ReadArchitecture(CheckpointFolder(folder));
  const auto tensors = CreateRandomTensors(DType::kBFloat16, architecture.quantization);
  Device device = OpenDevice(options, DType::kBFloat16, {});
  Counter counter;
  DeviceLoader loader(*device.ops, *tensors, Quantization::kNone, {0, ranks, &counter});
  Model model = BuildModel(architecture.blueprint, loader);

  ExecutorInfo info{.max_model_len = tokens};
  info.cache = {.windows = model.windows};
  info.cache.state_slots = 1;
  BatchEntry entry{.tokens = std::vector(tokens, TokenId{1}),
                   .state = StateUse{},
                   .samples = std::vector<SampleSpec>(tokens)};
  entry.tables.resize(model.windows.size());
  info.cache.blocks = 0;
  for (BlockTable& table : entry.tables) {
    while (Count(table) * info.cache.block_size < tokens)
      table.push_back(BlockId{info.cache.blocks++});
  }
  ModelRunner(std::move(device.ops), std::move(model), {}, info, options).Run({.entries = {entry}});
  return counter.traffic;
}

}  // namespace lockstep::test
