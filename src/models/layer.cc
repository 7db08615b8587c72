#include "models/layer.h"

#include <algorithm>

namespace lockstep {
namespace {

void LoadMixer(WeightLoader& loader, const std::string& module, const LayerOptions& options,
               Layer& layer) {
  const int hidden = options.hidden;
  if (const auto* attention = std::get_if<AttentionOptions>(&options.mixer)) {
    const int width = attention->shape.heads * attention->shape.head_dim;
    layer.mixer = LoadAttention(loader, module + ".self_attn", hidden, *attention);
    layer.mixer_out =
        LoadSplitLinear(loader, module + ".self_attn.o_proj", hidden, width, attention->out_bias);
    return;
  }
  const auto& delta_net = std::get<DeltaNetOptions>(options.mixer);
  const int width = delta_net.shape.value_heads * delta_net.shape.value_dim;
  layer.mixer =
      LoadDeltaNet(loader, module + ".linear_attn", hidden, options.norm.epsilon, delta_net);
  layer.mixer_out = LoadSplitLinear(loader, module + ".linear_attn.out_proj", hidden, width, false);
}

FeedForward LoadFeedForward(WeightLoader& loader, const std::string& module,
                            const LayerOptions& options) {
  if (const auto* mlp = std::get_if<MlpOptions>(&options.feed_forward)) {
    return LoadMlp(loader, module, options.hidden, *mlp);
  }
  return LoadMoe(loader, module, std::get<MoeOptions>(options.feed_forward));
}

// mixed = Mix(Norm(x)). No later step of a layer looks at another row.
void MixRows(const Pass& pass, const Layer& layer, Matrix x, Scratch scratch, Matrix mixed) {
  const Matrix h = scratch.Take(x.rows, x.cols);
  Normalize(pass.ops, layer.mixer_norm, x, h);
  StartLayer(pass, layer, h, scratch, mixed);
}

}  // namespace

Layer LoadLayer(WeightLoader& loader, const std::string& module, const LayerOptions& options) {
  const auto load_norm = [&](const char* name) {
    return LoadNorm(loader, module + name, options.hidden, options.norm);
  };
  Layer layer;
  layer.mixer_norm = load_norm(".input_layernorm");
  LoadMixer(loader, module, options, layer);
  layer.feed_forward_norm = load_norm(".post_attention_layernorm");
  layer.feed_forward = LoadFeedForward(loader, module + ".mlp", options);
  return layer;
}

std::int64_t ScratchWidth(const Layer& layer) {
  const auto width_of = [](const auto& w) { return ScratchWidth(w); };
  const std::int64_t h = Scratch::Width(layer.mixer_out.outputs());
  const std::int64_t mixed_and_kept = 2 * Scratch::Width(layer.mixer_out.inputs());
  return h + mixed_and_kept +
         std::max(std::visit(width_of, layer.mixer), std::visit(width_of, layer.feed_forward));
}

std::int64_t ScratchWidth(std::span<const Layer> layers) {
  std::int64_t widest = 0;
  for (const Layer& layer : layers) widest = std::max(widest, ScratchWidth(layer));
  return widest;
}

void RunLayer(const Pass& pass, const Layer& layer, Scratch scratch, Matrix x) {
  const Matrix mixed = scratch.Take(x.rows, layer.mixer_out.inputs());
  MixRows(pass, layer, x, scratch, mixed);
  FinishLayer(pass.ops, layer, mixed, scratch, x);
}

void RunLastLayer(const Pass& pass, const Layer& layer, Matrix x, Scratch scratch, Matrix out) {
  const Matrix mixed = scratch.Take(x.rows, layer.mixer_out.inputs());
  MixRows(pass, layer, x, scratch, mixed);
  if (!pass.input.wanted.empty()) FinishLastLayer(pass, layer, mixed, x, scratch, out);
}

void StartLayer(const Pass& pass, const Layer& layer, Matrix h, Scratch scratch, Matrix mixed) {
  std::visit([&](const auto& w) { Mix(pass, w, h, scratch, w.results.LocalColumns(mixed)); },
             layer.mixer);
}

void FinishLayer(Ops& ops, const Layer& layer, Matrix mixed, Scratch scratch, Matrix x) {
  std::visit([&](const auto& w) { w.results.Gather(mixed); }, layer.mixer);
  AddProjection(ops, layer.mixer_out, mixed, x);
  const Matrix h = scratch.Take(x.rows, x.cols);
  Normalize(ops, layer.feed_forward_norm, x, h);
  std::visit([&](const auto& w) { AddFeedForward(ops, w, h, scratch, x); }, layer.feed_forward);
}

void FinishLastLayer(const Pass& pass, const Layer& layer, Matrix mixed, Matrix x, Scratch scratch,
                     Matrix out) {
  const Matrix kept = scratch.Take(out.rows, mixed.cols);
  pass.ops.GatherRows(mixed, pass.input.wanted, kept);
  pass.ops.GatherRows(x, pass.input.wanted, out);
  FinishLayer(pass.ops, layer, kept, scratch, out);
}

}  // namespace lockstep
