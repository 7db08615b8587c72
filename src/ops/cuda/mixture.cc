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
        : ExpertTable(launcher, experts), shares_input(AllGatesAndUps(NarrowsAlike)) {
      for (const PartTable<Factor>* part : {&gate, &up, &down}) {
        for (const Factor& factor : part->on_host) {
          narrowed_bytes = std::max(narrowed_bytes, factor.weight.narrowed_bytes());
        }
      }
    }

    bool shares_input;                  // Whether gate and up do, in every expert.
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
                           experts_.routed[0].first_activation, table_.gate.outputs);
    routed_up_ = space.Take(visits_, table_.gate.outputs);
    std::ptrdiff_t row_bytes = table_.narrowed_bytes;
    if (const auto& shared = experts_.shared) {
      const int local = shared->gate.weight->outputs();
      shared_ = TakeMatrices(space, space.Take(x_.rows, shared->down.weight->inputs()),
                             shared->first_activation, local);
      shared_up_ = space.Take(x_.rows, local);
      for (const Expert::Part* part : {&shared->gate, &shared->up, &shared->down}) {
        row_bytes = std::max(row_bytes, ViewOf(*part->weight).narrowed_bytes());
      }
    }
    narrowed_[0] = NarrowedRows::Take(space, visits_, row_bytes);
    narrowed_[1] =
        table_.shares_input ? narrowed_[0] : NarrowedRows::Take(space, visits_, row_bytes);
  }

  void Activate() override {
    Narrow(table_.gate, x_, top_k_, narrowed_[0]);
    if (!table_.shares_input) Narrow(table_.up, x_, top_k_, narrowed_[1]);
    MultiplyRouted(std::array{Routed{&table_.gate, narrowed_[0], routed_.local},
                              Routed{&table_.up, narrowed_[1], routed_up_}});
    Glu(launcher_, experts_.activation, routed_.local, routed_up_, routed_.local);
    if (const auto& shared = experts_.shared) {
      Linear(launcher_, x_,
             std::array{Into(shared->gate, shared_.local), Into(shared->up, shared_up_)},
             narrowed_[0]);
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
  const int routed = logits.cols - (spec.shared ? 1 : 0);
  launcher.Add(kRoute, {{Padded(logits.rows)}, {RoutingThreads(routed)}, 8 * routed},
               RouteArgs{ViewOf(logits), logits.rows, routed, spec.top_k, spec.normalize,
                         spec.shared, ViewOf(out.experts), ViewOf(out.weights)});
}

void AddExperts(const Context& context, Matrix x, const Routing& routing, const Experts& experts,
                Matrix out) {
  CheckMixture(x, routing, experts, out);
  const auto run = context.uses_tensor_cores() ? RunWaves<mma::Wave> : RunWaves<PortableWave>;
  run(context, x, routing, experts, out);
}

}  // namespace lockstep::cuda
