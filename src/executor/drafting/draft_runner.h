#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "draft/neural/neural_drafter.h"
#include "executor/drafting/draft_cache.h"
#include "executor/drafting/draft_job.h"
#include "executor/drafting/draft_sampler.h"
#include "executor/drafting/draft_states.h"
#include "executor/drafting/final_states.h"
#include "executor/executor_options.h"
#include "executor/load/memory_plan.h"
#include "executor/runner.h"
#include "models/model.h"

namespace lockstep {

// Runs a drafter with weights. While nothing is drafted it only keeps the target's features; a
// draft first has the drafter read what it has missed. It allocates all device memory when it is
// made.
class DraftRunner {
 public:
  // `info` describes the target. `ops`, on which `drafter` lives, must outlive this.
  DraftRunner(Ops& ops, NeuralDrafter drafter, const Model& target, const ExecutorInfo& info,
              const ExecutorOptions& options);
  DraftRunner(const DraftRunner&) = delete;
  DraftRunner& operator=(const DraftRunner&) = delete;

  // These two use only shapes. AddNeeds adds the drafter's memory, apart from its weights, to
  // `needs`.
  static void AddNeeds(const NeuralDrafter& drafter, const Model& target, int max_batch_tokens,
                       MemoryNeeds& needs);
  static DrafterInfo Describe(DraftMethod method, const NeuralDrafter& drafter);

  // How many slots the target's pool of recurrent state must have for it, after the engine's.
  int borrowed_states() const;

  // Before each Forward of the target, TapsFor says which hidden states to copy. After it, Observe
  // stores their features.
  Taps TapsFor(int rows);
  void Observe(const ModelInput& input, const Taps& taps);
  // This follows each Forward too, with what that returned for the entries' samples.
  void KeepFinalStates(std::span<const BatchEntry> entries, Matrix states);

  void Poison(const BlockTail& tail);

  // As Runner::Draft.
  std::vector<std::vector<TokenId>> Draft(std::span<const DraftEntry> entries,
                                          const ModelMemory& target);

 private:
  std::vector<DraftJob> Admit(std::span<const DraftEntry> entries);
  bool CatchUp(DraftJob& job, int& budget);
  PositionRange Unread(const DraftJob& job) const;
  int GroupSize(std::span<const DraftJob> jobs) const;
  void DraftInTurn(std::span<DraftJob> jobs);
  Matrix CloseUp(std::span<const DraftJob> jobs, Matrix results, Scratch& scratch);
  void DraftAtOnce(std::span<DraftJob> jobs);

  // These make and run `input_`.
  void BeginPass();
  void AddRows(const DraftJob& job, PositionRange range);
  void AddState(const DraftJob& job, int slot, bool continues);
  void MarkRead(const DraftJob& job, PositionRange range);
  void RunOnFeatures(Scratch scratch, Matrix out);
  void RunOnFinalStates(std::span<const DraftJob> jobs, Scratch scratch, Matrix out);

  Scratch scratch() const { return {scratch_.get(), scratch_floats_}; }

  Ops& ops_;
  NeuralDrafter drafter_;
  int target_width_;
  double least_share_;  // As in OutputMatrix::ReachFor.
  DraftSampler sampler_;
  std::optional<DraftCache> cache_;          // Unless it reads the target's.
  std::optional<FinalStates> final_states_;  // If it is anchored.
  // If it has recurrent layers and a cache of its own.
  std::optional<DraftStates> states_;
  std::unique_ptr<StatePool> state_pool_;
  int first_spare_state_;  // From here on, slots hold states that have read drafts.
  std::int64_t scratch_floats_;
  Buffer scratch_;

  // These belong to the call that is running.
  ModelMemory memory_;
  ModelInput input_;
};

}  // namespace lockstep
