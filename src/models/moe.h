#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/config.h"
#include "models/feed_forward.h"
#include "models/layer_parts.h"
#include "models/mlp.h"

namespace lockstep {

// The mixture's module within its layer, and the modules within that. If `module` is empty, they
// lie in the layer itself.
struct MoeNames {
  std::string module = "mlp";
  std::string router = "gate";
  std::string experts = "experts";
  std::string shared = "shared_expert";
  std::string shared_gate = "shared_expert_gate";  // If empty, the shared expert has the weight 1.
  // These two are tensors, as in RouterSpec. An empty name means that there is none.
  std::string choice_bias;
  std::string expert_scales;
  std::string to_latent = "fc1_latent_proj";
  std::string from_latent = "fc2_latent_proj";
};

// Describes a mixture of experts.
struct MoeOptions {
  ExpertsSpec experts;  // The router has a bias if they have.
  // Its `top_k`, `shared` and vectors are ignored, since they follow from the other options.
  RouterSpec router;
  bool float32_router = false;  // Whether no device may round a router that is stored in float32.
  Activation activation;
  std::optional<int> shared_width;  // It is set if there is a shared expert.
  // If set, the routed experts work between projections to this width and back. The router and the
  // shared expert, which then has no gate, still read the whole input.
  std::optional<int> latent_width;
  bool dense_bias = false;  // Whether the shared expert and those projections have biases.
  MoeNames names;

  std::unique_ptr<FeedForward> Load(WeightLoader& loader, const std::string& layer,
                                    int hidden) const;
};

// A router and its experts. Every rank has the whole router, which is small and would cost an
// exchange. It also has its part of each expert, so that all ranks have equal work whichever
// experts are chosen.
struct Moe final : FeedForward {
  std::int64_t ScratchWidth() const override;
  void Add(Ops& ops, Matrix h, Scratch scratch, Matrix out) const override {
    AddRoutedBy(ops, h, h, scratch, out);
  }
  // Does the same, but the router reads `router_input`, which has the same rows as `h`.
  void AddRoutedBy(Ops& ops, Matrix router_input, Matrix h, Scratch scratch, Matrix out) const;

  std::vector<LinearWeights> router;  // Their results add up to the logits.
  std::optional<LinearWeights> shared_gate;
  std::unique_ptr<Vector> choice_bias;  // `spec` points to these two.
  std::unique_ptr<Vector> expert_scales;
  RouterSpec spec;
  Experts experts;
  Split results;
};

// These throw ConfigError. The first takes options without a `latent_width`.
Moe LoadMoe(WeightLoader& loader, const std::string& layer, int hidden, const MoeOptions& options);

// Reads the number of experts, how many a token uses, and their shape.
ExpertsSpec ReadExpertsSpec(const Config& config, int hidden, std::string_view width_key,
                            std::string_view active_key = "num_experts_per_tok");

}  // namespace lockstep
