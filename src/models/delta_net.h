#pragma once

#include <memory>
#include <string>

#include "checkpoint/config.h"
#include "models/mixer.h"

namespace lockstep {

// How a checkpoint stores the input projections.
enum class DeltaNetLayout {
  kSeparate,   // in_proj_qkv, in_proj_z, in_proj_a and in_proj_b.
  kByKeyHead,  // in_proj_qkvz and in_proj_ba, with the rows of each key head together.
};

// Describes Gated DeltaNet (ops/delta_net.h).
struct DeltaNetOptions {
  DeltaNetShape shape;
  DeltaNetLayout layout = DeltaNetLayout::kSeparate;
  float epsilon = 0;                   // For the norm of each value head.
  bool sigmoid_gate = false;           // Whether the gate of the result is a sigmoid, and not SiLU.
  std::string module = "linear_attn";  // Its name within the layer.

  std::unique_ptr<Mixer> Load(WeightLoader& loader, const std::string& layer, int hidden) const;
};

// Throws ConfigError.
DeltaNetOptions ReadDeltaNetOptions(const Config& config, DeltaNetLayout layout, float epsilon);

}  // namespace lockstep
