#include "models/families/families.h"
#include "models/families/sigmoid_experts.h"
#include "models/unsupported.h"

namespace lockstep {

Blueprint DescribeHyV3(const Config& config) {
  // vLLM obeys these keys and transformers does not.
  RequireFlag(config, "qk_norm", true, "attention without norms in this family");
  RequireFlag(config, "route_norm", true, "routing without renormalisation");

  const bool bias = config.FindFlag("attention_bias").value_or(false);
  Blueprint blueprint = ReadDecoder(config, {.qkv_bias = bias,
                                             .out_bias = bias,
                                             .qk_norm = true,
                                             .default_epsilon = 1e-5,
                                             .default_head_dim = 128,
                                             .rope = {.theta = 11158840}});
  MoeOptions moe = ReadSigmoidExperts(
      config, blueprint.hidden(),
      {.width_key = config.Spelling({"moe_intermediate_size", "expert_hidden_dim"}),
       .scale_key = "router_scaling_factor",
       .default_scale = 2.826,
       .shared_count_key = "num_shared_experts",
       .normalize_key = "",
       .reads_groups = false});
  moe.dense_bias = config.FindFlag("mlp_bias").value_or(false);
  moe.names.router = "router.gate";
  moe.names.shared = "shared_mlp";
  moe.names.choice_bias = "expert_bias";
  AddExpertsAfterDenseLayers(config, moe, /*default_dense_layers=*/1, blueprint);
  AddMtpAsNextLayer(config, moe, /*default_heads=*/1, blueprint);
  if (blueprint.mtp) {
    blueprint.mtp->names.final_norm = "final_layernorm";
    blueprint.mtp->names.skipped.emplace_back("shared_head.");
  }
  return blueprint;
}

}  // namespace lockstep
