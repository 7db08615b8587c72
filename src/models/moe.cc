#include "models/moe.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>
#include <vector>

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

std::string MixtureModule(const std::string& layer, const MoeNames& names) {
  return names.module.empty() ? layer : Submodule(layer, names.module);
}

Mlp LoadSharedExpert(WeightLoader& loader, const std::string& module, int hidden,
                     const MoeOptions& options) {
  return LoadMlp(loader, module, hidden,
                 {.width = options.shared_width.value_or(0),
                  .has_bias = options.dense_bias,
                  .activation = options.activation,
                  .names = {.module = options.names.shared}});
}

std::vector<LinearWeights> LoadRouter(WeightLoader& loader, const std::string& module, int hidden,
                                      const MoeOptions& options) {
  const int count = options.experts.count;
  std::vector<LinearWeights> terms;
  if (options.float32_router) {
    for (auto& term : loader.LoadPreciseMatrix(module, count, hidden)) {
      terms.push_back({std::move(term)});
    }
  } else {
    terms.push_back({loader.LoadMatrix(module, count, hidden, WeightRole::kRouter)});
  }
  if (options.experts.has_bias) terms.front().bias = loader.LoadVector(module + ".bias", count);
  return terms;
}

// The router reads `hidden` columns, and the experts read and write `options.experts.hidden`.
Moe LoadMixture(WeightLoader& loader, const std::string& module, int hidden,
                const MoeOptions& options) {
  const MoeNames& names = options.names;
  ExpertsSpec experts = options.experts;
  experts.gated = options.activation.gated();
  const auto load_vector = [&](const std::string& name) -> std::unique_ptr<Vector> {
    if (name.empty()) return nullptr;
    return std::make_unique<Vector>(loader.LoadVector(Submodule(module, name), experts.count));
  };

  Moe moe;
  moe.router = LoadRouter(loader, Submodule(module, names.router), hidden, options);
  moe.choice_bias = load_vector(names.choice_bias);
  moe.expert_scales = load_vector(names.expert_scales);
  moe.spec = options.router;
  moe.spec.top_k = experts.active;
  moe.spec.choice_bias = moe.choice_bias.get();
  moe.spec.expert_scales = moe.expert_scales.get();
  moe.spec.shared = options.shared_width ? SharedWeight::kOne : SharedWeight::kNone;
  moe.experts.activation = options.activation;
  moe.experts.routed = loader.LoadExperts(Submodule(module, names.experts), experts);
  if (options.shared_width) {
    if (!names.shared_gate.empty()) {
      moe.spec.shared = SharedWeight::kGated;
      moe.shared_gate = LoadLinear(loader, Submodule(module, names.shared_gate), 1, hidden, false,
                                   WeightRole::kRouter);
    }
    moe.experts.shared = ToExpert(LoadSharedExpert(loader, module, hidden, options));
  }
  const Shard& shard = loader.shard();
  moe.results = SplitOutputs(shard, experts.hidden);
  if (shard.size > 1) {
    moe.experts.gather =
        ActivationGatherer(shard, experts.width, options.shared_width.value_or(experts.width));
  }
  return moe;
}

// FromLatent(Routed(ToLatent(h))) + Shared(h).
struct LatentMoe final : FeedForward {
  std::int64_t ScratchWidth() const override {
    return std::max(2 * Scratch::Width(to_latent.outputs()) + routed.ScratchWidth(),
                    shared ? shared->ScratchWidth() : 0);
  }

  void Add(Ops& ops, Matrix h, Scratch scratch, Matrix out) const override {
    Scratch rest = scratch;
    const Matrix latent = rest.Take(h.rows, to_latent.outputs());
    const Matrix mixed = rest.Take(h.rows, latent.cols);
    Project(ops, to_latent, h, latent);
    ops.Zero(mixed);
    routed.AddRoutedBy(ops, h, latent, rest, mixed);
    AddProjection(ops, from_latent, mixed, out);
    if (shared) shared->Add(ops, h, scratch, out);
  }

  SplitLinear to_latent;
  Moe routed;
  SplitLinear from_latent;
  std::optional<Mlp> shared;
};

}  // namespace

std::int64_t Moe::ScratchWidth() const {
  return Scratch::Width(Count(experts.routed) + spec.shared_logits()) + Scratch::Width(spec.top_k) +
         Scratch::Width(spec.top_k + spec.shared_weights());
}

void Moe::AddRoutedBy(Ops& ops, Matrix router_input, Matrix h, Scratch scratch, Matrix out) const {
  const int routed = Count(experts.routed);
  const Matrix logits = scratch.Take(h.rows, routed + spec.shared_logits());
  std::array<Projection, 2> products{router.front().Into(logits.Cols(0, routed))};
  if (shared_gate) products[1] = shared_gate->Into(logits.Cols(routed, 1));
  ops.Linear(router_input, std::span(products).first(1 + spec.shared_logits()));
  for (const LinearWeights& term : std::span(router).subspan(1)) {
    ops.Linear(router_input, std::array{term.AddTo(logits.Cols(0, routed))});
  }

  const Routing routing{scratch.Take(h.rows, spec.top_k),
                        scratch.Take(h.rows, spec.top_k + spec.shared_weights())};
  ops.Route(logits, spec, routing);
  ops.AddExperts(h, routing, experts, results.LocalColumns(out));
  results.Gather(out);
}

Moe LoadMoe(WeightLoader& loader, const std::string& layer, int hidden, const MoeOptions& options) {
  CHECK(!options.latent_width, "latent experts outside their projections");
  return LoadMixture(loader, MixtureModule(layer, options.names), hidden, options);
}

std::unique_ptr<FeedForward> MoeOptions::Load(WeightLoader& loader, const std::string& layer,
                                              int hidden) const {
  if (!latent_width) return std::make_unique<Moe>(LoadMoe(loader, layer, hidden, *this));
  const std::string module = MixtureModule(layer, names);
  MoeOptions routed = *this;
  routed.experts.hidden = *latent_width;
  routed.shared_width.reset();
  auto moe = std::make_unique<LatentMoe>();
  moe->to_latent = LoadSplitLinear(loader, Submodule(module, names.to_latent), *latent_width,
                                   hidden, dense_bias);
  moe->routed = LoadMixture(loader, module, hidden, routed);
  moe->from_latent = LoadSplitLinear(loader, Submodule(module, names.from_latent), hidden,
                                     *latent_width, dense_bias);
  if (shared_width) moe->shared = LoadSharedExpert(loader, module, hidden, *this);
  return moe;
}

ExpertsSpec ReadExpertsSpec(const Config& config, int hidden, std::string_view width_key,
                            std::string_view active_key) {
  const int count =
      config.Int(config.Spelling({"num_experts", "num_local_experts", "n_routed_experts"}), 1,
                 RouterSpec::kMaxExperts);
  return {.count = count,
          .active = config.Int(active_key, 1, count),
          .hidden = hidden,
          .width = config.Int(width_key, 1, kMaxWidth)};
}

}  // namespace lockstep
