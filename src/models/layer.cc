#include "models/layer.h"

#include <algorithm>

namespace lockstep {
namespace {

template <typename Part>
Sublayer<Part> LoadSublayer(WeightLoader& loader, const std::string& module,
                            const LayerOptions& layer, const std::string& norm,
                            const AnyOptions<Part>& part, const std::string& post_norm) {
  if (!part.has_value()) return {};
  const auto load_norm = [&](const std::string& name) -> std::optional<NormWeights> {
    if (name.empty()) return std::nullopt;
    return LoadNorm(loader, Submodule(module, name), layer.hidden, layer.norm);
  };
  return {load_norm(norm), part.LoadPart(loader, module, layer.hidden), load_norm(post_norm)};
}

// Returns Norm(x), or a copy of `x` if there is no norm, in `room`.
Matrix PreNorm(Ops& ops, const std::optional<NormWeights>& norm, Matrix x, Matrix room) {
  const Matrix h = room.Rows(0, x.rows);
  norm ? Normalize(ops, *norm, x, h) : ops.Copy(x, h);
  return h;
}

// x += PostNorm(y), where `add(scratch, out)` adds y to `out`. Without a norm y is never stored,
// since the product that makes it adds it to `x`.
template <typename AddResult>
void AddToStream(Ops& ops, const std::optional<NormWeights>& post_norm, Scratch scratch, Matrix x,
                 const AddResult& add) {
  if (!post_norm) return add(scratch, x);
  const Matrix y = scratch.Take(x.rows, x.cols);
  ops.Zero(y);
  add(scratch, y);
  Normalize(ops, *post_norm, y, y);
  ops.Add(y, x);
}

Matrix KeepWanted(const ForwardContext& context, Matrix x, Matrix out) {
  context.ops.GatherRows(x, context.input.wanted, out);
  return out;
}

}  // namespace

Layer LoadLayer(WeightLoader& loader, const std::string& prefix, const LayerOptions& options) {
  const std::string module = prefix + options.module;
  const NormNames& norms = options.norm_names;
  return {
      LoadSublayer(loader, module, options, norms.before_mixer, options.mixer, norms.after_mixer),
      LoadSublayer(loader, module, options, norms.before_feed_forward, options.feed_forward,
                   norms.after_feed_forward)};
}

std::int64_t ScratchWidth(std::span<const Layer> layers, int hidden) {
  std::int64_t widest = 0;
  for (const auto& [mixer, feed_forward] : layers) {
    const std::int64_t y = mixer.post_norm || feed_forward.post_norm ? Scratch::Width(hidden) : 0;
    if (mixer.part) {
      const std::int64_t mixed = Scratch::Width(mixer.part->output.inputs());
      widest = std::max(widest, mixed + std::max(mixer.part->ScratchWidth(), mixed + y));
    }
    if (feed_forward.part) widest = std::max(widest, y + feed_forward.part->ScratchWidth());
  }
  return Scratch::Width(hidden) + widest;
}

Matrix RunLayer(const ForwardContext& context, const Layer& layer, Scratch scratch, Matrix x,
                const LayerOverrides& overrides) {
  Ops& ops = context.ops;
  const Matrix room = scratch.Take(x.rows, x.cols, ops.operand_type());

  // x += PostNorm(Output(Mix(Norm(x))))
  if (const Mixer* mixer = layer.mixer.part.get()) {
    const Matrix h =
        overrides.mixer_input ? *overrides.mixer_input : PreNorm(ops, layer.mixer.norm, x, room);
    Scratch rest = scratch;
    Matrix mixed = rest.Take(x.rows, mixer->output.inputs(), ops.operand_type());
    mixer->Mix(context, h, rest, mixer->results.LocalColumns(mixed));
    if (const std::optional<Matrix>& wanted = overrides.wanted) {
      if (wanted->rows == 0) return *wanted;
      mixed = KeepWanted(context, mixed, rest.Take(wanted->rows, mixed.cols, mixed.dtype));
      x = KeepWanted(context, x, *wanted);
    }
    mixer->results.Gather(mixed);
    AddToStream(ops, layer.mixer.post_norm, rest, x,
                [&](Scratch, Matrix y) { AddProjection(ops, mixer->output, mixed, y); });
  }

  // x += PostNorm(FeedForward(Norm(x)))
  if (const FeedForward* feed_forward = layer.feed_forward.part.get()) {
    const Matrix h = PreNorm(ops, layer.feed_forward.norm, x, room);
    AddToStream(ops, layer.feed_forward.post_norm, scratch, x,
                [&](Scratch rest, Matrix y) { feed_forward->Add(ops, h, rest, y); });
  }
  return x;
}

}  // namespace lockstep
