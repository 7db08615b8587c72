#include "models/layer.h"

#include <algorithm>

namespace lockstep {
namespace {

template <typename Part>
Sublayer<Part> LoadSublayer(WeightLoader& loader, const std::string& module,
                            const LayerOptions& layer, const std::string& norm,
                            const AnyOptions<Part>& part, const std::string& post_norm,
                            const AnyOptions<Residual>& residual) {
  if (!part.has_value()) return {};
  const auto load_norm = [&](const std::string& name, float epsilon) -> std::optional<NormWeights> {
    if (name.empty()) return std::nullopt;
    return NormWeights{LoadNorm(loader, Submodule(module, name), layer.hidden, layer.norm).gain,
                       epsilon};
  };
  return {load_norm(norm, layer.norm.epsilon), part.LoadPart(loader, module, layer.hidden),
          load_norm(post_norm, layer.post_norm_epsilon.value_or(layer.norm.epsilon)),
          residual.LoadPartIfAny(loader, module, layer.hidden), layer.residual_scale};
}

template <typename Part>
bool TransformsResult(const Sublayer<Part>& sublayer) {
  return sublayer.post_norm || sublayer.scale != 1;
}

// The floats of scratch for each row that a part's connection to several streams takes, at most.
template <typename Part>
std::int64_t ResidualWidth(const Sublayer<Part>& sublayer, int hidden) {
  const Residual* residual = sublayer.residual.get();
  if (residual == nullptr) return 0;
  return 2 * Scratch::Width(residual->memo_floats) +
         std::max(residual->ScratchWidth(), Scratch::Width(hidden));
}

template <typename Part>
Matrix TakeMemo(const Sublayer<Part>& sublayer, int rows, Scratch& scratch) {
  return scratch.Take(rows, sublayer.residual ? sublayer.residual->memo_floats : 0);
}

// Returns a part's input, in `room`: a mixture of several streams or Norm(x) as an operand, or else
// a copy of `x` in float32.
template <typename Part>
Matrix ReadStream(Ops& ops, const Sublayer<Part>& sublayer, Matrix x, Scratch scratch, Matrix room,
                  Matrix memo) {
  Matrix h = room.Rows(0, x.rows);
  if (sublayer.residual || sublayer.norm) h.dtype = ops.operand_type();
  if (sublayer.residual) {
    sublayer.residual->Read(ops, x, scratch, h, memo);
  } else {
    sublayer.norm ? Normalize(ops, *sublayer.norm, x, h) : ops.Copy(x, h);
  }
  return h;
}

// x += scale * PostNorm(y), where `add(scratch, out)` adds y to `out`. With one stream and neither
// step, y is never stored, since the product that makes it adds it to `x`.
template <typename Part, typename AddResult>
void AddToStream(Ops& ops, const Sublayer<Part>& sublayer, Matrix memo, Scratch scratch, Matrix x,
                 const AddResult& add) {
  const Residual* residual = sublayer.residual.get();
  if (!TransformsResult(sublayer) && residual == nullptr) return add(scratch, x);
  const Matrix y = scratch.Take(x.rows, residual != nullptr ? x.cols / residual->streams : x.cols);
  ops.Zero(y);
  add(scratch, y);
  if (sublayer.post_norm) Normalize(ops, *sublayer.post_norm, y, y);
  if (sublayer.scale != 1) ops.Map({.outer = sublayer.scale}, y);
  residual != nullptr ? residual->Write(ops, y, memo, x) : ops.Add(y, x);
}

// Takes room that is as wide as one stream of `x`.
Matrix TakePartInput(const Layer& layer, Matrix x, Scratch& scratch) {
  const int streams = layer.mixer.residual ? layer.mixer.residual->streams : 1;
  return scratch.Take(x.rows, x.cols / streams);
}

Matrix KeepWanted(const ForwardContext& context, Matrix x, Matrix out) {
  context.ops.GatherRows(x, context.input.wanted, out);
  return out;
}

}  // namespace

Layer LoadLayer(WeightLoader& loader, const std::string& prefix, const LayerOptions& options) {
  const std::string module = prefix + options.module;
  const NormNames& norms = options.norm_names;
  Layer layer{LoadSublayer(loader, module, options, norms.before_mixer, options.mixer,
                           norms.after_mixer, options.mixer_residual),
              LoadSublayer(loader, module, options, norms.before_feed_forward, options.feed_forward,
                           norms.after_feed_forward, options.feed_forward_residual),
              options.before.LoadPartIfAny(loader, module, options.hidden)};
  if (options.embedding) {
    layer.embedding_gate =
        LoadEmbeddingGate(loader, module, options.hidden, *options.embedding, options.norm);
  }
  if (!options.scalar.empty()) {
    layer.scalar = loader.ReadFloats(Submodule(module, options.scalar), {1}).front();
  }
  return layer;
}

std::int64_t ScratchWidth(std::span<const Layer> layers, int hidden) {
  std::int64_t widest = 0;
  std::int64_t residuals = 0;
  for (const Layer& layer : layers) {
    const Sublayer<Mixer>& mixer = layer.mixer;
    const Sublayer<FeedForward>& feed_forward = layer.feed_forward;
    residuals =
        std::max(residuals, ResidualWidth(mixer, hidden) + ResidualWidth(feed_forward, hidden));
    if (layer.before) widest = std::max(widest, layer.before->ScratchWidth());
    if (layer.embedding_gate) widest = std::max(widest, layer.embedding_gate->ScratchWidth());
    const bool stored = TransformsResult(mixer) || TransformsResult(feed_forward);
    const std::int64_t y = stored ? Scratch::Width(hidden) : 0;
    if (mixer.part) {
      const std::int64_t mixed = Scratch::Width(mixer.part->output.inputs());
      widest = std::max(widest, mixed + std::max(mixer.part->ScratchWidth(), mixed + y));
    }
    if (feed_forward.part) widest = std::max(widest, y + feed_forward.part->ScratchWidth());
  }
  return Scratch::Width(hidden) + residuals + widest;
}

Matrix RunLayer(const ForwardContext& context, const Layer& layer, Scratch scratch, Matrix x,
                const LayerOverrides& overrides) {
  Ops& ops = context.ops;
  if (layer.before) layer.before->Apply(context, scratch, x);
  const Matrix room = TakePartInput(layer, x, scratch);

  // x += PostNorm(Output(Mix(Norm(x))))
  if (const Mixer* mixer = layer.mixer.part.get()) {
    Scratch rest = scratch;
    Matrix memo = TakeMemo(layer.mixer, x.rows, rest);
    const Matrix h = overrides.mixer_input ? *overrides.mixer_input
                                           : ReadStream(ops, layer.mixer, x, rest, room, memo);
    Matrix mixed = rest.Take(x.rows, mixer->output.inputs(), ops.operand_type());
    mixer->Mix(context, h, rest, mixer->results.LocalColumns(mixed));
    if (const std::optional<Matrix>& wanted = overrides.wanted) {
      if (wanted->rows == 0) return *wanted;
      mixed = KeepWanted(context, mixed, rest.Take(wanted->rows, mixed.cols, mixed.dtype));
      x = KeepWanted(context, x, *wanted);
      if (memo.cols > 0) memo = KeepWanted(context, memo, rest.Take(wanted->rows, memo.cols));
    }
    mixer->results.Gather(mixed);
    AddToStream(ops, layer.mixer, memo, rest, x,
                [&](Scratch, Matrix y) { AddProjection(ops, mixer->output, mixed, y); });
  }

  // x += PostNorm(FeedForward(Norm(x)))
  if (const FeedForward* feed_forward = layer.feed_forward.part.get()) {
    const Matrix memo = TakeMemo(layer.feed_forward, x.rows, scratch);
    const Matrix h = ReadStream(ops, layer.feed_forward, x, scratch, room, memo);
    AddToStream(ops, layer.feed_forward, memo, scratch, x,
                [&](Scratch rest, Matrix y) { feed_forward->Add(ops, h, rest, y); });
  }
  if (layer.embedding_gate) layer.embedding_gate->Add(ops, overrides.embedding, scratch, x);
  if (layer.scalar != 1) ops.Map({.outer = layer.scalar}, x);
  return x;
}

void StoreRows(const ForwardContext& context, const Layer& layer, Scratch scratch, Matrix x,
               std::optional<Matrix> mixer_input) {
  if (!mixer_input) {
    const Matrix room = TakePartInput(layer, x, scratch);
    const Matrix memo = TakeMemo(layer.mixer, x.rows, scratch);
    mixer_input = ReadStream(context.ops, layer.mixer, x, scratch, room, memo);
  }
  layer.mixer.part->Store(context, *mixer_input, scratch);
}

}  // namespace lockstep
