#include "models/moe.h"

#include <array>
#include <span>
#include <utility>
#include <vector>

#include "models/mlp.h"

namespace lockstep {
namespace {

Expert ToExpert(MlpWeights from) {
  const auto part = [](LinearWeights& linear) {
    return Expert::Part{std::move(linear.weight), std::move(linear.bias)};
  };
  return {part(from.gate), part(from.up), part(from.down.held), from.activations.local().first};
}

// Experts::gather.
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

int LogitCount(const MoeWeights& w) { return w.router.outputs() + (w.shared_gate ? 1 : 0); }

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

MoeWeights LoadMoe(WeightLoader& loader, const std::string& module, const MoeOptions& options) {
  const ExpertsSpec& spec = options.experts;
  MoeWeights w{.router = LoadLinear(loader, module + "." + options.router, spec.count, spec.hidden,
                                    spec.has_bias, WeightRole::kRouter),
               .routing = {spec.active, options.normalize, options.shared_width.has_value()},
               .experts = {.activation = options.activation}};
  w.experts.routed = loader.LoadExperts(module + ".experts", spec);
  if (options.shared_width) {
    w.shared_gate = LoadLinear(loader, module + ".shared_expert_gate", 1, spec.hidden, false,
                               WeightRole::kRouter);
    w.experts.shared = ToExpert(
        LoadMlp(loader, module + ".shared_expert", spec.hidden, {.width = *options.shared_width}));
  }
  const Shard& shard = loader.shard();
  w.results = SplitOutputs(shard, spec.hidden);
  if (shard.size > 1) {
    w.experts.gather =
        ActivationGatherer(shard, spec.width, options.shared_width.value_or(spec.width));
  }
  return w;
}

std::int64_t ScratchWidth(const MoeWeights& w) {
  return Scratch::Width(LogitCount(w)) + 2 * Scratch::Width(w.routing.top_k + 1);
}

void AddFeedForward(Ops& ops, const MoeWeights& w, Matrix h, Scratch scratch, Matrix x) {
  const Matrix logits = scratch.Take(h.rows, LogitCount(w));
  const int routed = w.router.outputs();
  std::array<Projection, 2> products{w.router.Into(logits.Cols(0, routed))};
  if (w.shared_gate) products[1] = w.shared_gate->Into(logits.Cols(routed, 1));
  ops.Linear(h, std::span(products).first(w.shared_gate ? 2 : 1));
  const int top_k = w.routing.top_k;
  const Routing routing{scratch.Take(h.rows, top_k),
                        scratch.Take(h.rows, top_k + (w.shared_gate ? 1 : 0))};
  ops.Route(logits, w.routing, routing);
  ops.AddExperts(h, routing, w.experts, w.results.LocalColumns(x));
  w.results.Gather(x);
}

}  // namespace lockstep
