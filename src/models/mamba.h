#pragma once

#include <memory>
#include <string>

#include "models/mixer.h"

namespace lockstep {

// Describes Mamba-2: a causal convolution, the scan of ops/selective_scan.h, and a gated norm.
struct MambaOptions {
  ScanShape shape;
  StepLimits limits;
  int conv_width = 0;
  bool conv_bias = false;
  bool projection_bias = false;
  float epsilon = 0;             // For the norm of each group of heads.
  std::string module = "mixer";  // Its name within the layer.

  std::unique_ptr<Mixer> Load(WeightLoader& loader, const std::string& layer, int hidden) const;
};

}  // namespace lockstep
