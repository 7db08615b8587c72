#include "models/moe.h"

#include <array>
#include <span>
#include <utility>
#include <vector>

#include "models/mlp.h"

namespace lockstep {
namespace {

Expert ToExpert(Mlp from) {
  const auto part = [](LinearWeights& linear) {
    return Expert::Part{std::move(linear.weight), std::move(linear.bias)};
  };
  return {part(from.gate), part(from.up), part(from.down.local), from.activations.local().first};
}

// Implements Experts::gather.
class ActivationGatherer {
 public:
  ActivationGatherer(const Shard& shard, int routed_width, int shared_width)
      : routed_(SplitOutputs(shard, routed_width)), shared_(SplitOutputs(shard, shared_width)) {}

  void operator()(std::span<const Matrix> activations) {
    matrices_.clear();
    for (const Matrix& matrix : activations) {
      matrices_.push_back({matrix, (matrix.cols == routed_.total() ? routed_ : shared_).bounds()});
    }
    routed_.shard().communicator->AllGather(matrices_);
  }

 private:
  Split routed_;
  Split shared_;
  std::vector<SplitMatrix> matrices_;
};

// Every rank has the whole router, which is small and would cost an exchange. It also has its part
// of each expert, so that all ranks have equal work whichever experts are chosen.
struct Moe final : FeedForward {
  int shared() const { return shared_gate ? 1 : 0; }

  std::int64_t ScratchWidth() const override {
    return Scratch::Width(router.outputs() + shared()) + Scratch::Width(spec.top_k) +
           Scratch::Width(spec.top_k + shared());
  }

  void Add(Ops& ops, Matrix h, Scratch scratch, Matrix out) const override {
    const int routed = router.outputs();
    const Matrix logits = scratch.Take(h.rows, routed + shared());
    std::array<Projection, 2> products{router.Into(logits.Cols(0, routed))};
    if (shared_gate) products[1] = shared_gate->Into(logits.Cols(routed, 1));
    ops.Linear(h, std::span(products).first(1 + shared()));

    const Routing routing{scratch.Take(h.rows, spec.top_k),
                          scratch.Take(h.rows, spec.top_k + shared())};
    ops.Route(logits, spec, routing);
    ops.AddExperts(h, routing, experts, results.LocalColumns(out));
    results.Gather(out);
  }

  LinearWeights router;
  std::optional<LinearWeights> shared_gate;
  RouterSpec spec;
  Experts experts;
  Split results;
};

}  // namespace

ExpertsSpec ReadExpertsSpec(const Config& config, int hidden, std::string_view width_key) {
  constexpr int kMaxExperts = 2048;
  const int count =
      config.Int(config.Spelling({"num_experts", "num_local_experts"}), 1, kMaxExperts);
  return {.count = count,
          .active = config.Int("num_experts_per_tok", 1, count),
          .hidden = hidden,
          .width = config.Int(width_key, 1, kMaxWidth)};
}

std::unique_ptr<FeedForward> MoeOptions::Load(WeightLoader& loader, const std::string& layer,
                                              int hidden) const {
  const std::string module = Submodule(layer, names.module);
  auto w = std::make_unique<Moe>();
  w->router = LoadLinear(loader, Submodule(module, names.router), experts.count, hidden,
                         experts.has_bias, WeightRole::kRouter);
  w->spec = {.top_k = experts.active, .normalize = normalize, .shared = shared_width.has_value()};
  w->experts.activation = activation;
  w->experts.routed = loader.LoadExperts(Submodule(module, names.experts), experts);
  if (shared_width) {
    w->shared_gate = LoadLinear(loader, Submodule(module, names.shared_gate), 1, hidden, false,
                                WeightRole::kRouter);
    w->experts.shared = ToExpert(LoadMlp(
        loader, module, hidden, {.width = *shared_width, .names = {.module = names.shared}}));
  }
  const Shard& shard = loader.shard();
  w->results = SplitOutputs(shard, hidden);
  if (shard.size > 1) {
    w->experts.gather =
        ActivationGatherer(shard, experts.width, shared_width.value_or(experts.width));
  }
  return w;
}

}  // namespace lockstep
