#include "models/families/families.h"
#include "models/families/qwen_parts.h"
#include "models/unsupported.h"

namespace lockstep {

Blueprint DescribeQwen3(const Config& config) {
  RequireFlag(config, "qk_norm", true, "Qwen3 without norms of queries and keys");
  const bool bias = config.FindFlag("attention_bias").value_or(false);
  return ReadDenseQwen(
      config, {.qkv_bias = bias, .out_bias = bias, .qk_norm = true, .default_head_dim = 128});
}

}  // namespace lockstep
