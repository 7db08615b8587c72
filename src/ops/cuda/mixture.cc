#include "ops/cuda/mixture.h"

#include <algorithm>
#include <array>
#include <set>

#include "ops/cuda/expert_table.h"
#include "ops/cuda/expert_wave.h"
#include "ops/cuda/kernels/experts.h"
#include "ops/cuda/mma_experts.h"
#include "ops/cuda/products.h"
#include "ops/cuda/rows.h"
#include "ops/cuda/weights.h"
#include "ops/shapes.h"

namespace lockstep::cuda {
namespace {

constexpr int kManyRows = 32;  // In a panel. Every kernel's warps can divide it.

// The products of a mixture in the portable arithmetic.
class PortableWave final : public ExpertWave {
 public:
  struct Table : ExpertTable<Factor> {
    Table(Launcher& launcher, const Experts& experts)
        : ExpertTable(launcher, experts),
          shares_input(!experts.activation.gated() || AllGatesAndUps(NarrowsAlike)) {
      for (const PartTable<Factor>* part : {&gate, &up, &down}) {
        for (const Factor& factor : part->on_host) {
          narrowed_bytes = std::max(narrowed_bytes, factor.weight.narrowed_bytes());
        }
      }
    }

    bool shares_input;                  // Whether Gate, if any, and Up do in every expert.
    std::ptrdiff_t narrowed_bytes = 0;  // The most that any weight needs.
  };

  static std::int64_t RowBytes(const Experts& experts, const Table& table, int hidden, int top_k) {
    return 4 * (std::int64_t{2} * top_k * (hidden + table.down.inputs) + 2 * SharedWidth(experts) +
                hidden);
  }

  PortableWave(const Context& context, const Experts& experts, const Table& table, Matrix x,
               const Routing& routing, Matrix out)
      : ExpertWave(context, experts, x, routing, out), launcher_(context.launcher), table_(table) {}

 private:
  struct Routed {
    const PartTable<Factor>* table;
    NarrowedRows x;
    Matrix out;
  };

  int PanelRows() const override {
    return padded_visits_ > kFewRows * Count(experts_.routed) ? kManyRows : kFewRows;
  }

  void Divide(Workspace& space) override {
    routed_ = TakeMatrices(space, space.Take(visits_, table_.down.inputs),
                           experts_.routed[0].first_activation, table_.up.outputs);
    routed_up_ = space.Take(visits_, table_.up.outputs);
    std::ptrdiff_t row_bytes = table_.narrowed_bytes;
    if (const auto& shared = experts_.shared) {
      const int local = shared->up.weight->outputs();
      shared_ = TakeMatrices(space, space.Take(x_.rows, shared->down.weight->inputs()),
                             shared->first_activation, local);
      shared_up_ = space.Take(x_.rows, local);
      for (const Expert::Part* part : {&shared->gate, &shared->up, &shared->down}) {
        if (part->weight) row_bytes = std::max(row_bytes, ViewOf(*part->weight).narrowed_bytes());
      }
    }
    narrowed_[0] = NarrowedRows::Take(space, visits_, row_bytes);
    narrowed_[1] =
        table_.shares_input ? narrowed_[0] : NarrowedRows::Take(space, visits_, row_bytes);
  }

  void Activate() override {
    const std::size_t products = experts_.activation.gated() ? 2 : 1;
    Narrow(table_.up, x_, top_k_, narrowed_[0]);
    if (!table_.shares_input) Narrow(table_.gate, x_, top_k_, narrowed_[1]);
    const std::array routed{Routed{&table_.up, narrowed_[0], routed_up_},
                            Routed{&table_.gate, narrowed_[1], routed_.local}};
    MultiplyRouted(std::span(routed).first(products));
    Glu(launcher_, experts_.activation, routed_.local, routed_up_, routed_.local);
    if (const auto& shared = experts_.shared) {
      const std::array both{Into(shared->up, shared_up_), Into(shared->gate, shared_.local)};
      Linear(launcher_, x_, std::span(both).first(products), narrowed_[0]);
      Glu(launcher_, experts_.activation, shared_.local, shared_up_, shared_.local);
    }
  }

  void ProjectDown() override {
    Narrow(table_.down, routed_.activations, 1, narrowed_[0]);
    MultiplyRouted(std::array{Routed{&table_.down, narrowed_[0], routed_.results}});
    if (const auto& shared = experts_.shared) {
      Linear(launcher_, shared_.activations, std::array{Into(shared->down, shared_.results)},
             narrowed_[0]);
    }
  }

  void Narrow(const PartTable<Factor>& table, Matrix x, int repeats, NarrowedRows out) {
    NarrowRows(launcher_,
               {.by_expert = table.factors(),
                .experts = grouped_.experts,
                .x = ViewOf(x),
                .rows = visits_,
                .repeats = repeats,
                .out = out.data,
                .out_stride = out.stride},
               table.inputs);
  }

  // One launch for each kernel that an expert needs. Its blocks pass over the other experts.
  void MultiplyRouted(std::span<const Routed> products) {
    ProductArgs args{.rows = visits_, .panels = panels_, .visits = grouped_};
    ProductShape shape{.panel_rows = PanelRows()};
    std::set<Method> methods;
    for (const auto& [table, x, out] : products) {
      args.products[shape.products++] = {
          .by_expert = table->factors(), .x = x.data, .x_stride = x.stride, .out = ViewOf(out)};
      shape.outputs = std::max(shape.outputs, table->outputs);
      shape.spans = std::max(shape.spans, CeilDiv(table->inputs, recipe::kSpan));
      methods.insert(table->methods.begin(), table->methods.end());
    }
    for (const Method method : methods) {
      shape.method = method;
      Multiply(launcher_, shape, args);
    }
  }

  Launcher& launcher_;
  const Table& table_;
  Matrix routed_up_;
  Matrix shared_up_;
  std::array<NarrowedRows, 2> narrowed_;
};

// Wave::RowBytes depends on whole widths alone, since all ranks must cut their waves alike.
template <typename Wave>
void RunWaves(const Context& context, Matrix x, const Routing& routing, const Experts& experts,
              Matrix out) {
  const auto& table = TableOf<typename Wave::Table>(context.launcher, experts);
  const int wave_rows =
      context.WaveRows(x.rows, Wave::RowBytes(experts, table, x.cols, routing.top_k()));
  for (int first = 0; first < x.rows; first += wave_rows) {
    const int rows = std::min(wave_rows, x.rows - first);
    Wave(context, experts, table, x.Rows(first, rows), routing.Rows(first, rows),
         out.Rows(first, rows))
        .Run();
  }
}

}  // namespace

void Route(Launcher& launcher, Matrix logits, const RouterSpec& spec, const Routing& out) {
  CheckRouter(logits, spec, out);
  const int routed = logits.cols - spec.shared_logits();
  const auto data_of = [](const Vector* vector) {
    return vector != nullptr ? vector->data.get() : nullptr;
  };
  launcher.Add(kRoute,
               {{Padded(logits.rows)}, {RoutingThreads(routed)}, 8 * routed + 4 * spec.groups},
               RouteArgs{.logits = ViewOf(logits),
                         .rows = logits.rows,
                         .experts = routed,
                         .top_k = spec.top_k,
                         .normalize = spec.normalize,
                         .sigmoid = spec.scoring == RouterSpec::Scoring::kSigmoid,
                         .shared = spec.shared,
                         .scale = spec.scale,
                         .epsilon = spec.epsilon,
                         .groups = spec.groups,
                         .top_groups = spec.top_groups,
                         .expert_scales = data_of(spec.expert_scales),
                         .choice_bias = data_of(spec.choice_bias),
                         .chosen = ViewOf(out.experts),
                         .weights = ViewOf(out.weights)});
}

void AddExperts(const Context& context, Matrix x, const Routing& routing, const Experts& experts,
                Matrix out) {
  CheckMixture(x, routing, experts, out);
  const auto run = context.uses_tensor_cores() ? RunWaves<mma::Wave> : RunWaves<PortableWave>;
  run(context, x, routing, experts, out);
}

}  // namespace lockstep::cuda
