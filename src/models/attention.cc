#include "models/attention.h"

#include <array>
#include <cmath>

#include <fmt/core.h>

namespace lockstep {

AttentionShape ReadAttentionShape(const Config& config, int hidden,
                                  std::optional<int> default_head_dim) {
  constexpr int kMaxHeads = 1024;
  constexpr int kMaxHeadDim = KvShape::kMaxHeadDim;
  const int heads = config.Int("num_attention_heads", 1, kMaxHeads);
  const int kv_heads = config.FindInt("num_key_value_heads", 1, kMaxHeads).value_or(heads);
  if (heads % kv_heads != 0) {
    config.Refuse("num_key_value_heads", fmt::format("it must divide the {} query heads", heads));
  }
  const int head_dim = config.FindInt("head_dim", 1, kMaxHeadDim)
                           .value_or(default_head_dim.value_or(hidden / heads));
  if (head_dim == 0 || head_dim % 2 != 0 || head_dim > kMaxHeadDim) {
    config.Refuse(config.Spelling({"head_dim", "num_attention_heads"}),
                  fmt::format("a head's width, here {}, must be even and from 2 to {}", head_dim,
                              kMaxHeadDim));
  }
  return {heads, kv_heads, head_dim};
}

AttentionWeights LoadAttention(WeightLoader& loader, const std::string& module,
                               const AttentionOptions& options, int cache_layer) {
  const int head_dim = options.shape.head_dim;
  const auto load = [&](const char* name, int heads) {
    return LoadLinear(loader, module + name, heads * head_dim, options.hidden, options.bias);
  };
  AttentionWeights w;
  w.query = load(".q_proj", options.shape.heads);
  w.key = load(".k_proj", options.shape.kv_heads);
  w.value = load(".v_proj", options.shape.kv_heads);
  if (options.qk_norm_epsilon) {
    w.query_norm = LoadNorm(loader, module + ".q_norm", head_dim, *options.qk_norm_epsilon);
    w.key_norm = LoadNorm(loader, module + ".k_norm", head_dim, *options.qk_norm_epsilon);
  }
  w.head_dim = head_dim;
  w.spec = {.layer = cache_layer, .scale = static_cast<float>(1 / std::sqrt(head_dim))};
  return w;
}

std::int64_t ScratchWidth(const AttentionWeights& w) {
  return Scratch::Width(w.query.outputs()) + 2 * Scratch::Width(w.key.outputs());
}

void Mix(const Pass& pass, const AttentionWeights& w, Matrix h, Scratch scratch, Matrix out) {
  const Matrix q = scratch.Take(h.rows, w.query.outputs());
  const Matrix k = scratch.Take(h.rows, w.key.outputs());
  const Matrix v = scratch.Take(h.rows, w.value.outputs());
  pass.ops.Linear(h, std::array{w.query.Into(q), w.key.Into(k), w.value.Into(v)});
  if (w.query_norm) Normalize(pass.ops, *w.query_norm, q, q);
  if (w.key_norm) Normalize(pass.ops, *w.key_norm, k, k);
  pass.ops.Rotate(pass.angles, w.head_dim, q);
  pass.ops.Rotate(pass.angles, w.head_dim, k);
  pass.ops.Attention(q, k, v, pass.sequences, w.spec, pass.cache, out);
}

}  // namespace lockstep
