#include "models/families/families.h"

namespace lockstep {

Blueprint DescribeLlama(const Config& config) {
  // Llama has no window, but Mistral checkpoints that were renamed to it keep theirs.
  if (config.Has("sliding_window") && config.FindFlag("use_sliding_window").value_or(true)) {
    config.Refuse("sliding_window", "sliding-window attention is not supported");
  }
  const bool bias = config.FindFlag("attention_bias").value_or(false);
  const bool mlp_bias = config.FindFlag("mlp_bias").value_or(false);
  return ReadDenseDecoder(config, {.qkv_bias = bias, .out_bias = bias}, mlp_bias);
}

}  // namespace lockstep
