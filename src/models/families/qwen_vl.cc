// The language models of Qwen2.5-VL and Qwen3-VL. Their RoPE has three axes for images, on which
// text has equal positions, so it is the ordinary one here.

#include "models/families/families.h"
#include "models/families/qwen_parts.h"
#include "models/unsupported.h"

namespace lockstep {
namespace {

DecoderTraits Qwen3VlTraits(const Config& config, std::optional<int> default_head_dim) {
  const bool bias = config.FindFlag("attention_bias").value_or(false);
  return {.qkv_bias = bias,
          .out_bias = bias,
          .qk_norm = true,
          .default_head_dim = default_head_dim,
          .rope = {.theta = 5e5}};
}

}  // namespace

Blueprint DescribeQwen25Vl(const Config& config) {
  return ReadDenseQwen(config, {.qkv_bias = true, .default_epsilon = 1e-5, .rope = {.theta = 1e6}});
}

Blueprint DescribeQwen3Vl(const Config& config) {
  return ReadDenseDecoder(config, Qwen3VlTraits(config, 128));
}

Blueprint DescribeQwen3VlMoe(const Config& config) {
  Blueprint blueprint = ReadDecoder(config, Qwen3VlTraits(config, std::nullopt));
  // vLLM obeys this key and transformers does not, so false has no one meaning.
  RequireFlag(config, "norm_topk_prob", true, "routing without renormalisation");
  AddQwenExperts(config, {}, blueprint);
  return blueprint;
}

}  // namespace lockstep
