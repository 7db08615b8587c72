#pragma once

#include <optional>

#include "checkpoint/config.h"
#include "ops/ops.h"

namespace lockstep {

// Beyond this, float32 cannot tell one position from the next.
inline constexpr int kMaxPositions = 1 << 24;

struct Rope {
  RopeSpec spec;
  int positions = 0;  // The longest sequence that the model is meant for.

  // The columns that Ops::RopeAngles writes.
  int angles() const { return 2 * Count(spec.frequencies); }
};

// The rotary embedding of heads of `head_dim`: default, linear, llama3 or YaRN. Frequencies are
// rounded to float32 at the steps where transformers rounds them, since the model was trained with
// those and a position multiplies any difference. Only a family that has a `default_share` of each
// head may rotate less than all of it. Throws ConfigError.
Rope ReadRope(const Config& config, int head_dim, std::optional<double> default_share);

}  // namespace lockstep
