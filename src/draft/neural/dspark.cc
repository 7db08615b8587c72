// DSpark is DFlash with two small heads. h is a row's final state, and e = W1[the token before its
// draft]:
//
//   logits += W2 e     P(the draft is accepted) = sigmoid(w . [h; e] + b)

#include "draft/neural/dspark.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "draft/neural/parts.h"
#include "draft/neural/shortlist.h"
#include "ops/math.h"

namespace lockstep {
namespace {

struct MarkovHead final : TransitionHead {
  std::int64_t ScratchWidth() const override {
    const std::int64_t bias = shortlist ? shortlist->ScratchWidth()
                              : w2      ? Scratch::Width(w2->outputs())
                                        : 0;
    return Scratch::Width(width + rank) + std::max(Scratch::Width(rank + 1), bias);
  }

  std::vector<float> Correct(Ops& ops, Matrix states, std::span<const TokenId> previous,
                             Scratch scratch, Matrix logits) const override {
    const Matrix joined = scratch.Take(states.rows, width + rank);
    if (w1) {
      const Matrix embedded = joined.Cols(width, rank);
      EmbedAnyToken(ops, *w1, previous, scratch, embedded);
      AddBias(ops, embedded, scratch, logits);
    }
    if (!confidence) return {};

    ops.Copy(states, joined.Cols(0, width));
    const Matrix log_odds = scratch.Take(states.rows, 1);
    ops.Linear(joined.Cols(0, confidence->inputs()), std::array{confidence->Into(log_odds)});
    std::vector<float> chances = DownloadRows(ops, log_odds);
    for (float& chance : chances) chance = math::Sigmoid(chance);
    return chances;
  }

  void AddBias(Ops& ops, Matrix embedded, Scratch scratch, Matrix logits) const {
    if (shortlist) return shortlist->Rescore(ops, DownloadRows(ops, embedded), scratch, logits);
    const Matrix bias = scratch.Take(logits.rows, w2->outputs());
    Project(ops, *w2, embedded, bias);
    // A borrowed output matrix may be padded differently.
    const int shared = std::min(bias.cols, logits.cols);
    ops.Add(bias.Cols(0, shared), logits.Cols(0, shared));
  }

  int width = 0;
  int rank = 0;  // If zero, there is no bias, and the next three are empty.
  TokenMatrix w1;
  TokenMatrix w2;
  std::optional<Shortlist> shortlist;       // If set, only the best tokens are kept and biased.
  std::optional<LinearWeights> confidence;  // Every rank has all of it.
};

void LoadMarkovBias(const DrafterSource& source, const Config& settings, const Blueprint& blueprint,
                    const DraftHead& head, MarkovHead& w) {
  if (settings.FindText("markov_head_type").value_or("vanilla") != "vanilla") {
    settings.Refuse("markov_head_type", "only vanilla is supported, as in vLLM. Use another head");
  }
  WeightLoader& loader = LayerLoader(source);
  const int outputs = head.target_ids.empty() ? blueprint.vocab_size : Count(head.target_ids);
  w.w1 = LoadTokenMatrix(loader, "markov_head.markov_w1", blueprint.vocab_size, w.rank,
                         WeightRole::kTable);
  w.w2 = LoadTokenMatrix(OutputLoader(source), "markov_head.markov_w2", outputs, w.rank,
                         WeightRole::kLayer);
  if (!settings.Has("dspark_draft_topk")) return;
  const int logits = head.weight.outputs();
  const int count = Shortlist::ReadCount(settings, "dspark_draft_topk", std::min(outputs, logits));
  w.shortlist.emplace(loader, w.w2, logits, Shortlist::Options{.count = count});
}

}  // namespace

bool IsDspark(const Config& settings) {
  return HasArchitecture(settings, "DSpark") || settings.Has("markov_rank") ||
         settings.IsText("speculators_model_type", "dspark");
}

std::unique_ptr<const TransitionHead> LoadMarkovHead(const DrafterSource& source,
                                                     const Config& settings,
                                                     const Blueprint& blueprint,
                                                     const DraftHead& head) {
  const auto flag = [&](const char* key) { return settings.FindFlag(key).value_or(false); };
  auto w = std::make_unique<MarkovHead>();
  w->width = blueprint.hidden();
  w->rank = settings.Int("markov_rank", 0, kMaxRank);
  if (w->rank > 0) LoadMarkovBias(source, settings, blueprint, head, *w);
  if (flag("enable_confidence_head")) {
    const int inputs = w->width + (flag("confidence_head_with_markov") ? w->rank : 0);
    w->confidence = LoadLinear(LayerLoader(source), "confidence_head.proj", 1, inputs,
                               /*has_bias=*/true, WeightRole::kRouter);
  } else {
    source.tensors.Skip("confidence_head.");  // vLLM passes over it too.
  }
  if (!w->w1 && !w->confidence) return nullptr;
  return w;
}

}  // namespace lockstep
