#pragma once

#include <optional>
#include <vector>

#include "models/layer_parts.h"
#include "models/split_linear.h"

namespace lockstep {

// What a drafter reads of the target at each position: Norm(fc(Norm(taps))), where every step is
// optional.
struct FeatureWeights {
  std::vector<int> boundaries;            // As in Taps.
  std::optional<NormWeights> joint_norm;  // Of all taps as one.
  std::vector<NormWeights> tap_norms;     // Of each by itself.
  std::optional<SplitLinear> fc;
  std::optional<NormWeights> output_norm;
};

// Overwrites `taps`, [rows, boundaries * hidden]. Returns the features: `room`, [rows, width], if
// there is an fc, and otherwise `taps`.
Matrix ComputeFeatures(Ops& ops, const FeatureWeights& w, Matrix taps, Matrix room);

}  // namespace lockstep
