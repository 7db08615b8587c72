#include "models/families/families.h"
#include "models/unsupported.h"

namespace lockstep {

Blueprint DescribeSeedOss(const Config& config) {
  RefuseLogitTransforms(config);
  return ReadDenseDecoder(config,
                          {.qkv_bias = config.FindFlag("attention_bias").value_or(true),
                           .out_bias = config.FindFlag("attention_out_bias").value_or(false),
                           .default_head_dim = 128},
                          config.FindFlag("mlp_bias").value_or(false));
}

}  // namespace lockstep
