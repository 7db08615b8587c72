#include "executor/load/expert_use.h"

#include <algorithm>

#include "models/moe.h"

namespace lockstep {

// Nearly all weights that a token does not read are the experts that it did not choose.
ExpertUse EstimateExpertUse(const Blueprint& blueprint, const WeightSizes& weights) {
  for (const LayerOptions& layer : blueprint.layers) {
    const auto* mixture = layer.feed_forward.Find<MoeOptions>();
    if (mixture == nullptr || mixture->experts.active >= mixture->experts.count) continue;
    const double active = static_cast<double>(mixture->experts.active) / mixture->experts.count;
    const auto unread = static_cast<double>(weights.resident - weights.read_per_token);
    const double chosen = unread * active / (1 - active);
    return {active, std::clamp(chosen / static_cast<double>(weights.read_per_token), 0.0, 1.0)};
  }
  return {};
}

}  // namespace lockstep
