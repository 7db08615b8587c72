#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "executor/drafting/draft_runner.h"
#include "executor/executor_options.h"
#include "executor/recurrent_state.h"
#include "executor/runner.h"
#include "models/model.h"
#include "ops/ops.h"

namespace lockstep {

// Runs batches through a loaded model. It allocates all device memory when it is made.
class ModelRunner final : public Runner {
 public:
  // `model` and `drafter` live on `ops`. No batch may exceed options.batch_limits().
  ModelRunner(std::unique_ptr<Ops> ops, Model model, std::optional<NeuralDrafter> drafter,
              ExecutorInfo info, const ExecutorOptions& options);

  // The memory for activations, logits and the log of drafts. Uses only the model's shapes.
  static std::int64_t WorkingBytes(const Model& model, int max_batch_tokens);

  const ExecutorInfo& info() const override { return info_; }
  BatchResult Run(const Batch& batch) override;
  void Replay(std::span<const StateReplay> replays) override;
  std::vector<std::vector<TokenId>> Draft(std::span<const DraftEntry> entries) override;

 private:
  ModelMemory Memory() const;
  void Flatten(const Batch& batch);
  void SampleFeatures(Matrix features, Scratch scratch);

  std::unique_ptr<Ops> ops_;  // First, so that it outlives what it made.
  Model model_;
  ExecutorInfo info_;
  int max_batch_tokens_;
  bool poison_stale_slots_;
  KvCaches caches_;  // For each group of attention layers.
  std::optional<RecurrentState> recurrent_;
  std::optional<DraftRunner> drafter_;
  std::int64_t scratch_floats_;
  Buffer scratch_;

  // These belong to the running batch. They are members so that they keep their capacity.
  ModelInput input_;
  std::vector<SampleSpec> specs_;  // One for each wanted row, as is `samples_`.
  std::vector<Sample> samples_;
};

}  // namespace lockstep
