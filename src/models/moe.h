#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "checkpoint/config.h"
#include "models/feed_forward.h"
#include "models/layer_parts.h"

namespace lockstep {

// The mixture's module within its layer, and the modules within that.
struct MoeNames {
  std::string module = "mlp";
  std::string router = "gate";
  std::string experts = "experts";
  std::string shared = "shared_expert";
  std::string shared_gate = "shared_expert_gate";
};

// Describes a mixture of experts with a softmax router.
struct MoeOptions {
  ExpertsSpec experts;    // The router has a bias if they have.
  bool normalize = true;  // As in RouterSpec.
  Activation activation;
  std::optional<int> shared_width;  // It is set if there is a shared expert.
  MoeNames names;

  std::unique_ptr<FeedForward> Load(WeightLoader& loader, const std::string& layer,
                                    int hidden) const;
};

// Reads the number of experts, how many a token uses, and their shape. Throws ConfigError.
ExpertsSpec ReadExpertsSpec(const Config& config, int hidden, std::string_view width_key);

}  // namespace lockstep
