#pragma once

#include <optional>
#include <string_view>

#include "checkpoint/config.h"
#include "ops/ops.h"

namespace lockstep {

// Beyond this, float32 cannot tell one position from the next.
inline constexpr int kMaxPositions = 1 << 24;

struct Rope {
  RopeSpec spec;
  int positions = 0;  // The longest sequence that the model is meant for.
};

// What a family's RoPE is where the config does not say.
struct RopeDefaults {
  double theta = 10000;
  std::optional<double> share;         // Of each head. If unset, whole heads must rotate.
  std::string_view parameters = "{}";  // As "rope_parameters" would give them, in JSON.
};

// Reads the rotary embedding of heads of `head_dim`: default, linear, llama3 or YaRN. Frequencies
// are rounded to float32 at the steps where transformers rounds them, since the model was trained
// with those and a position multiplies any difference. Throws ConfigError.
Rope ReadRope(const Config& config, int head_dim, const RopeDefaults& defaults);

// Where a config has the RoPE of one type of layer, in a family whose types each have their own.
struct LayerRopeKeys {
  std::string_view layer_type;  // Its object within "rope_parameters".
  // Older configs have no such objects. They give the base under this key, or leave it as `theta`.
  std::string_view theta_key;
  double theta = 10000;
  bool scaled = false;  // Whether "rope_scaling" applies to this type.
};

// Reads such a RoPE as ReadRope does. Whole heads must rotate. Throws ConfigError.
RopeSpec ReadLayerRope(const Config& config, int head_dim, const LayerRopeKeys& keys);

}  // namespace lockstep
