// MiniMax M2 to M2.7. Their configs count MTP heads, which neither transformers nor vLLM runs.

#include "models/families/families.h"
#include "models/families/sigmoid_experts.h"
#include "models/unsupported.h"

namespace lockstep {

Blueprint DescribeMinimaxM2(const Config& config) {
  // vLLM obeys these keys and transformers does not.
  RequireFlag(config, "attention_bias", false, "a bias in this family's attention");
  RequireFlag(config, "use_routing_bias", true, "routing without a bias in this family");
  RequireSigmoidScores(config);

  const int head_dim = config.FindInt("head_dim", 1, kMaxWidth).value_or(128);
  const double rotated = config.FindInt("rotary_dim", 1, head_dim).value_or(head_dim);
  Blueprint blueprint = ReadDecoder(config, {.qk_norm = true,
                                             .default_head_dim = head_dim,
                                             .rope = {.theta = 5e6, .share = rotated / head_dim}});
  MoeOptions moe = ReadSigmoidExperts(config, blueprint.hidden(),
                                      {.width_key = "intermediate_size",
                                       .scale_key = "",
                                       .shared_count_key = "",
                                       .default_shared_count = 0,
                                       .normalize_key = "",
                                       .reads_groups = false,
                                       .epsilon = 0});
  moe.names.module = "block_sparse_moe";
  moe.names.choice_bias = "e_score_correction_bias";
  for (LayerOptions& layer : blueprint.layers) {
    layer.mixer.Get<AttentionOptions>().qk_norm_across_heads = true;
    layer.feed_forward = moe;
  }
  SkipNextLayers("model.", config.FindInt("num_mtp_modules", 0, kMaxMtpHeads).value_or(0),
                 blueprint);
  return blueprint;
}

}  // namespace lockstep
