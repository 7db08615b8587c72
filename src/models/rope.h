#pragma once

#include <optional>
#include <string_view>

#include "checkpoint/config.h"
#include "ops/ops.h"

namespace lockstep {

// Beyond this, float32 cannot tell one position from the next.
inline constexpr int kMaxPositions = 1 << 24;

// LongRoPE's second set of frequencies, for contexts beyond the one that the model first had.
struct LongRope {
  RopeSpec spec;
  int positions = 0;  // The longest sequence that it is meant for.
};

struct Rope {
  RopeSpec spec;
  int positions = 0;  // The longest sequence that the model is meant for.
  // What YaRN's "mscale_all_dim" multiplies the scores by, in the families that follow DeepSeek.
  double score_factor = 1;
  std::optional<LongRope> long_rope;
};

// What a family's RoPE is where the config does not say.
struct RopeDefaults {
  double theta = 10000;
  std::optional<double> share;         // Of each head. If unset, whole heads must rotate.
  std::string_view parameters = "{}";  // As "rope_parameters" would give them, in JSON.
  bool allows_long_rope = false;       // Whether the caller applies Rope::long_rope.
};

// Returns the one object that holds the settings. As in transformers, "rope_scaling" is not merged
// with "rope_parameters" but replaces it.
Config RopeParameters(const Config& config, const RopeDefaults& defaults);

// Reads the rotary embedding of heads of `head_dim`: default, linear, llama3, YaRN, proportional or
// LongRoPE. Frequencies are rounded to float32 at the steps where transformers rounds them, since
// the model was trained with those and a position multiplies any difference. Throws ConfigError.
Rope ReadRope(const Config& config, int head_dim, const RopeDefaults& defaults);

// Where a config has the RoPE of one type of layer, in a family whose types each have their own.
struct LayerRopeKeys {
  std::string_view layer_type;  // Its object within "rope_parameters".
  // Older configs have no such objects. They give the base under this key, or leave it as `theta`.
  std::string_view theta_key;
  double theta = 10000;
  bool scaled = false;          // Whether "rope_scaling" applies to this type.
  std::optional<double> share;  // As in RopeDefaults.
  std::string_view object_key;  // If set, the config has this type's object under that key instead.
};

// Reads such a RoPE as ReadRope does. Throws ConfigError.
RopeSpec ReadLayerRope(const Config& config, int head_dim, const LayerRopeKeys& keys);

}  // namespace lockstep
