// Runs a Model. model.cc builds one.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <ranges>
#include <span>

#include "models/model.h"

namespace lockstep {
namespace {

void Tap(Ops& ops, const Taps& taps, int boundary, Matrix x) {
  for (int i = 0; i < Count(taps.boundaries); ++i) {
    if (taps.boundaries[i] == boundary) ops.Copy(x, taps.out.Cols(i * x.cols, x.cols));
  }
}

// Returns the last layer that keeps anything of a row, after which only the wanted ones matter,
// unless a tap reads all rows later than that.
std::optional<int> LastLayerForAllRows(const Model& model, const Taps& taps) {
  const auto keeps_rows = [](const Mixer* mixer) {
    return mixer != nullptr && (mixer->kv || mixer->state);
  };
  int last = Count(model.layers) - 1;
  while (!keeps_rows(model.layers[last].mixer.part.get())) --last;
  const auto is_later = [&](int boundary) { return boundary > last; };
  return std::ranges::any_of(taps.boundaries, is_later) ? std::nullopt : std::optional(last);
}

// Every stream starts as the embedding.
void EmbedStreams(Ops& ops, const Model& model, std::span<const TokenId> tokens, Scratch scratch,
                  Matrix x) {
  const Matrix first = x.Cols(0, model.hidden());
  Embed(ops, *model.embedding, tokens, scratch, first);
  if (model.embedding_scale) ops.Scale(*model.embedding_scale, first);
  if (model.embedding_norm) Normalize(ops, *model.embedding_norm, first, first);
  for (int i = 1; i < model.streams(); ++i) ops.Copy(first, x.Cols(i * first.cols, first.cols));
}

// Moves the wanted rows of `all` to its front, and returns them.
Matrix CloseUpWanted(Ops& ops, const ModelInput& input, Scratch scratch, Matrix all) {
  const Matrix gathered = scratch.Take(Count(input.wanted), all.cols);
  ops.GatherRows(all, input.wanted, gathered);
  ops.Copy(gathered, all.Rows(0, gathered.rows));
  return all.Rows(0, gathered.rows);
}

// Runs the layers of one batch, and drops the rows that are not wanted as early as it can.
class LayerRunner {
 public:
  // `x` is the input of the first layer.
  LayerRunner(const Model& model, const ForwardContext& context, Scratch scratch, Matrix x)
      : model_(model), context_(context), scratch_(scratch) {
    if (!model.layer_embeddings) return;
    embeddings_ = scratch_.Take(x.rows, model.layer_embeddings->columns());
    model.layer_embeddings->Compute(context.ops, context.input.tokens, x, scratch_, embeddings_);
  }

  // As RunLayer. Once it has been given room for the `wanted` rows, later layers get only those.
  Matrix Run(int index, Matrix x, std::optional<Matrix> wanted) {
    const Layer& layer = model_.layers[index];
    if (narrowed_ && layer.mixer.part && !narrow_context_) PlanWantedRows();
    LayerOverrides overrides{.wanted = wanted};
    narrowed_ = narrowed_ || (wanted && !WantsAllRows());
    if (model_.layer_embeddings) {
      if (wanted && wanted->rows > 0 && narrowed_) {
        embeddings_ = CloseUpWanted(context_.ops, context_.input, scratch_, embeddings_);
      }
      const int width = model_.layer_embeddings->width();
      overrides.embedding = embeddings_.Cols(index * width, width);
    }
    return RunLayer(narrow_context_ ? *narrow_context_ : context_, layer, scratch_, x, overrides);
  }

 private:
  bool WantsAllRows() const {
    const ModelInput& input = context_.input;
    return std::ranges::equal(input.wanted, std::views::iota(0, Count(input.tokens)));
  }

  // Layers that read the caches of earlier ones attend from the wanted rows alone.
  void PlanWantedRows() {
    narrow_input_ = WantedRowsOf(context_.input);
    narrow_context_.emplace(context_.ops, narrow_input_, context_.memory,
                            model_.ropes.Angles(context_.ops, narrow_input_.positions, scratch_));
  }

  const Model& model_;
  const ForwardContext& context_;
  Scratch scratch_;
  Matrix embeddings_;  // Those of all layers, for the rows that remain.
  bool narrowed_ = false;
  ModelInput narrow_input_;
  std::optional<ForwardContext> narrow_context_;
};

}  // namespace

std::int64_t ScratchWidth(const Model& model) {
  const int copies = model.final_residual ? 2 : 1;
  const std::int64_t embeddings =
      model.layer_embeddings ? Scratch::Width(model.layer_embeddings->columns()) : 0;
  // The wanted rows may need their angles a second time.
  return 2 * model.ropes.ScratchWidth() + Scratch::Width(model.shared_choices) +
         copies * Scratch::Width(model.stream_width()) + embeddings +
         std::max(embeddings, ScratchWidth(model.layers, model.hidden()));
}

void Forward(Ops& ops, const Model& model, const ModelInput& input, const ModelMemory& memory,
             Scratch scratch, Matrix features, const Taps& taps) {
  ForwardContext context{ops, input, memory, model.ropes.Angles(ops, input.positions, scratch)};
  context.chosen = scratch.Take(Count(input.tokens), model.shared_choices);
  Matrix x = scratch.Take(Count(input.tokens), model.stream_width());
  EmbedStreams(ops, model, input.tokens, scratch, x);
  const Matrix wanted = model.final_residual ? scratch.Take(features.rows, x.cols) : features;

  const int layers = Count(model.layers);
  const std::optional<int> last_for_all = LastLayerForAllRows(model, taps);
  LayerRunner runner(model, context, scratch, x);
  for (int i = 0; i < layers; ++i) {
    Tap(ops, taps, i, x);
    x = runner.Run(i, x, i == last_for_all ? std::optional(wanted) : std::nullopt);
    if (x.rows == 0) return;
  }
  Tap(ops, taps, layers, x);
  if (!model.final_residual) {
    Normalize(ops, model.final_norm, x, x);
    Tap(ops, taps, layers + 1, x);
  }
  if (features.rows == 0) return;
  if (!last_for_all) ops.GatherRows(x, input.wanted, wanted);
  if (model.final_residual) model.final_residual->Read(ops, wanted, scratch, features, {});
}

void ComputeLogits(Ops& ops, const Model& model, Matrix features, Matrix logits) {
  Project(ops, *model.head, features, logits);
  model.logits.Apply(ops, logits);
  if (const std::optional<Vector>& bias = model.logit_bias) {
    ops.Add({bias->data.get(), logits.rows, bias->size, /*stride=*/0}, logits);
  }
}

void ReplayDrafts(Ops& ops, const Model& model, std::span<const StateSpan> spans,
                  const ModelMemory& memory) {
  for (const Layer& layer : model.layers) {
    if (layer.before) layer.before->ReplayDrafts(ops, spans, memory);
    if (layer.mixer.part) layer.mixer.part->ReplayDrafts(ops, spans, memory);
  }
}

}  // namespace lockstep
