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

// The rotary embedding of heads of `head_dim`: default, linear, llama3 or YaRN. Frequencies are
// rounded to float32 at the steps where transformers rounds them, since the model was trained with
// those and a position multiplies any difference. Throws ConfigError.
Rope ReadRope(const Config& config, int head_dim, const RopeDefaults& defaults);

}  // namespace lockstep
