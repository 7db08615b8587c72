// GLM-4.5 to 4.7, and the language model of GLM-4.5V and 4.6V. The RoPE of those has three axes for
// images, on which text has equal positions, so it is the ordinary one here.

#include "models/families/families.h"
#include "models/families/sigmoid_experts.h"
#include "models/unsupported.h"

namespace lockstep {
namespace {

Blueprint ReadGlm4Moe(const Config& config, bool qkv_bias, bool qk_norm) {
  Blueprint blueprint = ReadDecoder(
      config,
      {.qkv_bias = qkv_bias, .qk_norm = qk_norm, .default_epsilon = 1e-5, .rope = {.share = 0.5}});
  const MoeOptions moe = ReadSigmoidExperts(config, blueprint.hidden(), {});
  AddExpertsAfterDenseLayers(config, moe, /*default_dense_layers=*/1, blueprint);
  AddMtpAsNextLayer(config, moe, /*default_heads=*/1, blueprint);
  return blueprint;
}

}  // namespace

Blueprint DescribeGlm4Moe(const Config& config) {
  return ReadGlm4Moe(config, config.FindFlag("attention_bias").value_or(false),
                     config.FindFlag("use_qk_norm").value_or(false));
}

Blueprint DescribeGlm4vMoe(const Config& config) {
  // vLLM obeys this key and transformers does not, so true has no one meaning.
  RequireFlag(config, "use_qk_norm", false, "normalising queries and keys in this family");
  Blueprint blueprint =
      ReadGlm4Moe(config, config.FindFlag("attention_bias").value_or(true), false);
  // Neither of those two drafts with the head that such a checkpoint may hold.
  blueprint.mtp.reset();
  SkipNextLayers("model.language_model.", 1, blueprint);
  return blueprint;
}

}  // namespace lockstep
