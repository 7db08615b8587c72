#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ops/cuda/kernels/recurrence.h"
#include "ops/cuda/launcher.h"
#include "ops/delta_net.h"

namespace lockstep::cuda {

// Recurrent state on the device, as [slot, layer], and Ops::DeltaNet on it.
class DeviceStates final : public StatePool {
 public:
  DeviceStates(Launcher& launcher, const StateShape& shape, int slots);

  void Poison(int slot) override;

  void DeltaNet(const Context& context, const DeltaNetInput& input,
                std::span<const StateSpan> sequences, const DeltaNetSpec& spec,
                std::optional<Matrix> out);

 private:
  int Checked(int slot) const;
  // Adds the rows of `span` from `begin` to `end` to the wave.
  void AddRun(const StateSpan& span, int begin, int end);
  void ClearWave();
  void RunWave(Workspace& workspace, DeltaArgs args);

  Launcher& launcher_;  // Which `memory_` keeps alive.
  StateShape shape_;
  int slots_;
  DeviceMemory memory_;

  // The wave.
  std::vector<StateRun> runs_;
  std::vector<Snapshot> snapshots_;
  std::vector<int> run_of_row_;
};

}  // namespace lockstep::cuda
