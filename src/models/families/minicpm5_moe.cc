#include "models/families/families.h"
#include "models/families/sigmoid_experts.h"
#include "models/unsupported.h"

namespace lockstep {

Blueprint DescribeMinicpm5Moe(const Config& config) {
  RequireFlag(config, "use_gated_attention", true, "attention without a gate in this family");
  // vLLM obeys this key and transformers does not.
  if (config.FindNumber("logit_scale", -1e30, 1e30).value_or(1) != 1) {
    RefuseFeature(config, "logit_scale", "scaling the logits");
  }

  const bool bias = config.FindFlag("attention_bias").value_or(false);
  Blueprint blueprint = ReadDecoder(
      config,
      {.qkv_bias = bias, .out_bias = bias, .default_head_dim = 128, .rope = {.theta = 5e6}});
  for (LayerOptions& layer : blueprint.layers)
    layer.mixer.Get<AttentionOptions>().gate = AttentionGate{};
  const MoeOptions moe = ReadSigmoidExperts(config, blueprint.hidden(), {.default_scale = 3.66});
  AddExpertsAfterDenseLayers(config, moe, /*default_dense_layers=*/1, blueprint);
  return blueprint;
}

}  // namespace lockstep
