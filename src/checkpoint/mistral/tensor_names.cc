#include "checkpoint/mistral/tensor_names.h"

#include <array>
#include <string_view>
#include <utility>

namespace lockstep {

std::string TranslateTensorName(const std::string& name) {
  for (const char* tower :
       {"vision_encoder.", "vision_language_adapter.", "patch_merger.", "pre_mm_projector_norm."}) {
    if (name.starts_with(tower)) return {};
  }
  // These apply in order. "^" stands for the name's beginning.
  constexpr auto kRenames = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"^layers.", "^model.layers."},
      {"^tok_embeddings.", "^model.embed_tokens."},
      {"^norm.", "^model.norm."},
      {"^output.", "^lm_head."},
      {".attention_norm.", ".input_layernorm."},
      {".ffn_norm.", ".post_attention_layernorm."},
      {".attention.", ".self_attn."},
      {".feed_forward.", ".mlp."},
      {".wq.", ".q_proj."},
      {".wk.", ".k_proj."},
      {".wv.", ".v_proj."},
      {".wo.", ".o_proj."},
      {".w1.", ".gate_proj."},
      {".w2.", ".down_proj."},
      {".w3.", ".up_proj."},
      {"_fake_quantizer.qscale_act", "_scale"},
      {".qscale_act", ".input_scale"},
      {".qscale_weight", ".weight_scale"},
  });
  std::string result = "^" + name;
  for (const auto& [from, to] : kRenames) {
    if (const std::size_t at = result.find(from); at != result.npos) {
      result.replace(at, from.size(), to);
    }
  }
  return result.substr(1);
}

}  // namespace lockstep
