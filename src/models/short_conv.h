#pragma once

#include <memory>
#include <string>

#include "models/mixer.h"

namespace lockstep {

struct CausalConvOptions {
  CausalConvShape shape;  // It has the channels of all ranks.
  bool has_bias = false;
  bool silu = false;
};

// Loads the `local` channels of a depthwise convolution, or all if that is empty. Throws
// ConfigError.
CausalConvSpec LoadCausalConv(WeightLoader& loader, const std::string& module,
                              const CausalConvOptions& options, const RowRanges& local = {});

// Describes LFM2's mixer, a short convolution between two gates.
struct ShortConvOptions {
  int width = 0;
  bool has_bias = false;        // For the convolution and both projections.
  std::string module = "conv";  // Its name within the layer.

  std::unique_ptr<Mixer> Load(WeightLoader& loader, const std::string& layer, int hidden) const;
};

}  // namespace lockstep
