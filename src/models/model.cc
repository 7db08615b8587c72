#include "models/model.h"

#include <algorithm>
#include <array>

namespace lockstep {
namespace {

int AngleCount(const Model& model) { return 2 * Count(model.rope.spec.frequencies); }

// mixed = Mix(Norm(x)). No later step of a layer looks at another row.
void MixRows(const Pass& pass, const Layer& layer, Matrix x, Scratch scratch, Matrix mixed) {
  const Matrix h = scratch.Take(x.rows, x.cols);
  Normalize(pass.ops, layer.mixer_norm, x, h);
  std::visit([&](const auto& w) { Mix(pass, w, h, scratch, mixed); }, layer.mixer);
}

// x += Out(mixed), then x += FeedForward(Norm(x)).
void FinishLayer(Ops& ops, const Layer& layer, Matrix mixed, Scratch scratch, Matrix x) {
  ops.Linear(mixed, std::array{layer.mixer_out.AddTo(x)});
  const Matrix h = scratch.Take(x.rows, x.cols);
  Normalize(ops, layer.feed_forward_norm, x, h);
  std::visit([&](const auto& w) { AddFeedForward(ops, w, h, scratch, x); }, layer.feed_forward);
}

// `x` is the residual stream, [rows, hidden], updated in place.
void RunLayer(const Pass& pass, const Layer& layer, Scratch scratch, Matrix x) {
  const Matrix mixed = scratch.Take(x.rows, layer.mixer_out.inputs());
  MixRows(pass, layer, x, scratch, mixed);
  FinishLayer(pass.ops, layer, mixed, scratch, x);
}

// No layer follows, so once its keys and values are written, a row that is not wanted is done.
void RunLastLayer(const Pass& pass, const Layer& layer, Matrix x, std::span<const int> wanted,
                  Scratch scratch, Matrix out) {
  const Matrix mixed = scratch.Take(x.rows, layer.mixer_out.inputs());
  MixRows(pass, layer, x, scratch, mixed);
  if (wanted.empty()) return;
  const Matrix kept = scratch.Take(out.rows, mixed.cols);
  pass.ops.GatherRows(mixed, wanted, kept);
  pass.ops.GatherRows(x, wanted, out);
  FinishLayer(pass.ops, layer, kept, scratch, out);
}

}  // namespace

std::int64_t ScratchWidth(const Model& model) {
  const auto width_of = [](const auto& w) { return ScratchWidth(w); };
  std::int64_t widest = 0;
  for (const Layer& layer : model.layers) {
    const std::int64_t mixed_and_kept = 2 * Scratch::Width(layer.mixer_out.inputs());
    widest = std::max({widest, mixed_and_kept + std::visit(width_of, layer.mixer),
                       mixed_and_kept + std::visit(width_of, layer.feed_forward)});
  }
  const std::int64_t x_and_h = 2 * Scratch::Width(model.hidden());
  return Scratch::Width(AngleCount(model)) + x_and_h + widest;
}

void Forward(Ops& ops, const Model& model, const ModelInput& input, KvCache& cache, Scratch scratch,
             Matrix features) {
  const int rows = Count(input.tokens);
  const Pass pass{ops, input.sequences, cache, scratch.Take(rows, AngleCount(model))};
  ops.RopeAngles(model.rope.spec, input.positions, pass.angles);

  const Matrix x = scratch.Take(rows, model.hidden());
  ops.Embed(*model.embedding, input.tokens, x);
  for (int i = 0; i + 1 < Count(model.layers); ++i) RunLayer(pass, model.layers[i], scratch, x);
  RunLastLayer(pass, model.layers.back(), x, input.wanted, scratch, features);
  if (features.rows > 0) Normalize(ops, model.final_norm, features, features);
}

void ComputeLogits(Ops& ops, const Model& model, Matrix features, Matrix logits) {
  ops.Linear(features, std::array{Projection{.weight = &model.head(), .out = logits}});
}

}  // namespace lockstep
