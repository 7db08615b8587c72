#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "cache/slots.h"
#include "executor/runner.h"
#include "models/model.h"
#include "ops/ops.h"

namespace lockstep {

// The memory of a model's recurrent layers: the slots, and a log of the last batch's drafts, from
// which the accepted ones are replayed. That is far smaller than a state for each draft.
class RecurrentState {
 public:
  // No batch may have more than `max_batch_tokens` tokens. `ops` must outlive this.
  RecurrentState(Ops& ops, const StateSize& size, int slots, int max_batch_tokens);

  // The size of the log, of which a batch touches only a row for each of its drafts.
  static std::int64_t LogFloats(const StateSize& size, int max_batch_tokens);

  // Sets input.states and input.drafts, which are valid until the next call of any method.
  void Describe(std::span<const BatchEntry> entries, ModelInput& input);

  // Completes what Forward needs.
  void Lend(ModelMemory& memory) const;

  // As Runner::Replay, after a Forward on what Describe last set.
  void Replay(const Model& model, std::span<const StateReplay> replays);

 private:
  struct LoggedDrafts {
    int first_row = 0;
    int rows = 0;
  };

  std::span<const Snapshot> KeepSnapshots(std::span<const StateSave> saves);

  Ops& ops_;
  StatePool pool_;
  Buffer log_buffer_;
  Matrix log_;
  std::unordered_map<StateId, LoggedDrafts> logged_;
  std::vector<std::vector<Snapshot>> snapshots_;  // What the spans of one call point to.
};

}  // namespace lockstep
