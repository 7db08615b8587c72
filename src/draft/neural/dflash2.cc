// DFlash 2 lets neighbouring rows of a block agree in two ways. Each attention and MLP lies between
// two short convolutions along the block:
//
//   x += Conv(Part(Conv(Norm(x))))
//
// And a draft is chosen among its row's best few tokens c, given the row's final state h and the
// token p before it:
//
//   score[c] = logit[c] + (Predecessor[p] * (W h)) . Successor[c]

#include "draft/neural/dflash2.h"

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "draft/neural/parts.h"
#include "draft/neural/shortlist.h"

namespace lockstep {
namespace {

constexpr int kMaxConvolutionTaps = 64;

PartConvolutions LoadPartConvolutions(WeightLoader& loader, const std::string& module, int width,
                                      int taps, int groups) {
  const std::vector<float> bases = loader.ReadFloats(module + ".base_kernel", {2, taps, width});
  const std::size_t half = bases.size() / 2;
  return {loader.MakeVector(std::span(bases).first(half)),
          loader.MakeVector(std::span(bases).last(half)),
          LoadSplitLinear(loader, module + ".kernel_projection", 2 * taps * groups, width, false)};
}

// x += Conv(Part(Conv(Norm(x)))), where `add(h, scratch, out)` adds Part(h) to `out`.
template <typename AddPart>
void AddConvolved(Ops& ops, const NormWeights& norm, const PartConvolutions& w,
                  std::span<const int> offsets, Scratch scratch, Matrix x, const AddPart& add) {
  const Matrix plain = scratch.Take(x.rows, x.cols);
  const Matrix convolved = scratch.Take(x.rows, x.cols);
  const Matrix deltas = scratch.Take(x.rows, w.deltas.outputs());
  const int half = deltas.cols / 2;

  Normalize(ops, norm, x, plain);
  Project(ops, w.deltas, plain, deltas);
  ops.Convolve(plain, offsets, w.before, deltas.Cols(0, half), convolved);
  ops.Zero(plain);
  add(convolved, scratch, plain);
  ops.Convolve(plain, offsets, w.after, deltas.Cols(half, half), convolved);
  ops.Add(convolved, x);
}

class CandidateSelector final : public TransitionHead {
 public:
  CandidateSelector(TokenMatrix predecessors, SplitLinear projection, Shortlist successors)
      : predecessors_(std::move(predecessors)),
        projection_(std::move(projection)),
        successors_(std::move(successors)) {}

  std::int64_t ScratchWidth() const override {
    return 3 * Scratch::Width(projection_.outputs()) + successors_.ScratchWidth();
  }

  std::vector<float> Correct(Ops& ops, Matrix states, std::span<const TokenId> previous,
                             Scratch scratch, Matrix logits) const override {
    const Matrix factors = scratch.Take(2 * states.rows, projection_.outputs());
    EmbedAnyToken(ops, *predecessors_, previous, scratch, factors.Rows(0, states.rows));
    Project(ops, projection_, states, factors.Rows(states.rows, states.rows));

    const std::vector<float> both = DownloadRows(ops, factors);
    std::vector<float> queries(both.size() / 2);
    std::ranges::transform(std::span(both).first(queries.size()),
                           std::span(both).last(queries.size()), queries.begin(),
                           std::multiplies());
    successors_.Rescore(ops, queries, scratch, logits);
    return {};
  }

 private:
  TokenMatrix predecessors_;
  SplitLinear projection_;
  Shortlist successors_;
};

}  // namespace

bool IsDflash2(const Config& settings) {
  return HasArchitecture(settings, "DFlash2") || settings.Has("selector_rank") ||
         settings.Has("conv_kernel_size") || settings.IsText("speculators_model_type", "dflash2");
}

std::int64_t LayerConvolutions::ScratchWidth() const {
  return 2 * Scratch::Width(mlp.deltas.inputs()) + Scratch::Width(mlp.deltas.outputs());
}

LayerConvolutions LoadLayerConvolutions(WeightLoader& loader, const Config& settings,
                                        const LayerOptions& layer) {
  const int taps = settings.Int("conv_kernel_size", 1, kMaxConvolutionTaps);
  const int group_size = settings.Int("conv_group_size", 1, kMaxWidth);
  if (layer.hidden % group_size != 0) {
    settings.Refuse("conv_group_size", fmt::format("it must divide the width, {}", layer.hidden));
  }
  const auto load = [&](const char* name) {
    return LoadPartConvolutions(loader, Submodule(layer.module, name), layer.hidden, taps,
                                layer.hidden / group_size);
  };
  return {load("attention_conv"), load("mlp_conv")};
}

void RunConvolvedLayer(const ForwardContext& context, const Layer& layer,
                       const LayerConvolutions& convolutions, std::span<const int> offsets,
                       Scratch scratch, Matrix x) {
  Ops& ops = context.ops;
  const Mixer& mixer = *layer.mixer.part;
  AddConvolved(ops, layer.mixer.norm.value(), convolutions.attention, offsets, scratch, x,
               [&](Matrix h, Scratch rest, Matrix out) {
                 const Matrix mixed = rest.Take(h.rows, mixer.output.inputs(), ops.operand_type());
                 mixer.Mix(context, h, rest, mixer.results.LocalColumns(mixed));
                 mixer.results.Gather(mixed);
                 AddProjection(ops, mixer.output, mixed, out);
               });
  AddConvolved(
      ops, layer.feed_forward.norm.value(), convolutions.mlp, offsets, scratch, x,
      [&](Matrix h, Scratch rest, Matrix out) { layer.feed_forward.part->Add(ops, h, rest, out); });
}

std::unique_ptr<const TransitionHead> LoadCandidateSelector(const DrafterSource& source,
                                                            const Config& settings,
                                                            const Blueprint& blueprint,
                                                            const DraftHead& head) {
  if (!head.target_ids.empty()) {
    settings.Refuse("draft_vocab_size",
                    "DFlash 2 needs the whole vocabulary, as in vLLM. Use another head");
  }
  const int rank = settings.Int("selector_rank", 1, kMaxRank);
  const int outputs = head.weight.outputs();
  const Shortlist::Options options{
      .count =
          Shortlist::ReadCount(settings, "selector_top_k", std::min(outputs, blueprint.vocab_size)),
      .multiplier = ReadFactor(settings, "output_multiplier").value_or(1),
      .cap = static_cast<float>(
          settings.FindNumber("final_logit_softcapping", 0, kMaxHeadFactor).value_or(0))};

  WeightLoader& loader = LayerLoader(source);
  const auto load_codebook = [&](const char* module) {
    return LoadTokenMatrix(loader, module, blueprint.vocab_size, rank, WeightRole::kTable);
  };
  TokenMatrix predecessors = load_codebook("candidate_selector.predecessor_codebook");
  TokenMatrix successors = load_codebook("candidate_selector.successor_codebook");
  SplitLinear projection = LoadSplitLinear(loader, "candidate_selector.hidden_projection", rank,
                                           blueprint.hidden(), false);
  return std::make_unique<CandidateSelector>(
      std::move(predecessors), std::move(projection),
      Shortlist(loader, std::move(successors), outputs, options));
}

}  // namespace lockstep
