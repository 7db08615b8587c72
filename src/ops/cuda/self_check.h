#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>

#include "ops/cuda/launcher.h"
#include "ops/self_check/recorder.h"

namespace lockstep::cuda {

// Compares a GPU's kernels with the CPU's scalar recipes, each kind once, as a model comes to need
// them. Every method throws a ConfigError that names the kernels if a bit differs or the GPU fails.
// Its arguments must outlive it.
class SelfCheck {
 public:
  SelfCheck(Ops& gpu, Launcher& launcher, const CudaOptions& options);

  // Checks row operations, the causal convolution, experts, sampling, and the replay of a graph.
  void CheckCommon();
  void CheckWeight(const HostMatrix& source, Quantization quantization);
  void CheckCache(const KvShape& shape);
  void CheckDeltaNet(const DeltaNetShape& shape);
  void CheckScan(const ScanShape& shape);

 private:
  void CheckOnce(const std::string& kind, const std::function<void(self_check::Recorder&)>& work);

  Ops& gpu_;
  Launcher& launcher_;
  std::unique_ptr<Ops> scalar_;  // Unset if nothing is to be checked.
  std::set<std::string> passed_;
  bool checking_ = false;  // The work makes weights and caches too.
};

}  // namespace lockstep::cuda
