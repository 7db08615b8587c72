#include "ops/cuda/mixture.h"

#include <algorithm>
#include <array>
#include <memory>
#include <set>
#include <vector>

#include "ops/cuda/kernels/experts.h"
#include "ops/cuda/products.h"
#include "ops/cuda/rows.h"
#include "ops/cuda/weights.h"
#include "ops/shapes.h"

namespace lockstep::cuda {
namespace {

constexpr int kManyRows = 32;  // In a panel. Every kernel's warps can divide it.
constexpr int kRoutingThreads = 256;

int ThreadsFor(int items) { return std::min(RoundUp(items, kWarp), kRoutingThreads); }

const Vector* BiasOf(const Expert::Part& part) { return part.bias ? &*part.bias : nullptr; }

// One of the three matrices of every routed expert.
struct PartTable {
  DeviceMemory memory;
  std::set<Method> methods;
  int outputs = 0;  // This and the rest are the most that any has.
  int inputs = 0;
  int spans = 0;
  std::ptrdiff_t narrowed_bytes = 0;

  PartTable(Launcher& launcher, const std::vector<Expert>& experts, Expert::Part Expert::* part) {
    std::vector<Factor> factors;
    for (const Expert& expert : experts) {
      const WeightView& weight =
          factors.emplace_back(FactorOf(*(expert.*part).weight, BiasOf(expert.*part))).weight;
      methods.insert(weight.method);
      outputs = std::max(outputs, weight.outputs);
      inputs = std::max(inputs, weight.inputs);
      spans = std::max(spans, weight.spans());
      narrowed_bytes = std::max(narrowed_bytes, weight.narrowed_bytes());
    }
    memory = launcher.Allocate(factors.size() * sizeof(Factor));
    launcher.Upload(std::as_bytes(std::span(factors)), memory.get());
  }

  const Factor* factors() const { return reinterpret_cast<const Factor*>(memory.get()); }
};

// Calls `visit` for all that a table is made from.
template <typename Visit>
void ForEachSource(const Experts& experts, const Visit& visit) {
  for (const Expert& expert : experts.routed) {
    for (const Expert::Part* part : {&expert.gate, &expert.up, &expert.down}) {
      visit(part->weight.get());
      visit(part->bias ? part->bias->data.get() : nullptr);
    }
  }
}

struct ExpertTable {
  ExpertTable(Launcher& launcher, const Experts& experts)
      : gate(launcher, experts.routed, &Expert::gate),
        up(launcher, experts.routed, &Expert::up),
        down(launcher, experts.routed, &Expert::down) {
    ForEachSource(experts, [&](const void* source) { sources.push_back(source); });
    for (const Expert& expert : experts.routed) {
      shares_input &= NarrowsAlike(ViewOf(*expert.gate.weight), ViewOf(*expert.up.weight));
      // One matrix holds the activations of them all.
      CHECK(!experts.gather || (expert.down.weight->inputs() == down.inputs &&
                                expert.gate.weight->outputs() == gate.outputs &&
                                expert.first_activation == experts.routed[0].first_activation),
            "ranks share experts of different widths");
    }
  }

  bool Describes(const Experts& experts) const {
    std::size_t next = 0;
    bool same = true;
    ForEachSource(experts, [&](const void* source) {
      same &= next < sources.size() && sources[next] == source;
      ++next;
    });
    return same && next == sources.size();
  }

  PartTable gate;
  PartTable up;
  PartTable down;
  bool shares_input = true;  // Whether gate and up do, in every expert.
  std::vector<const void*> sources;
};

const ExpertTable& TableOf(Launcher& launcher, const Experts& experts) {
  std::shared_ptr<void>& kept =
      static_cast<const DeviceWeight&>(*experts.routed.front().gate.weight).attachment();
  if (!kept || !static_cast<const ExpertTable*>(kept.get())->Describes(experts)) {
    kept = std::make_shared<ExpertTable>(launcher, experts);
  }
  return *static_cast<const ExpertTable*>(kept.get());
}

// Takes some rows through their experts. The routed experts' matrices have a row for each visit,
// and the shared expert is an ordinary product.
class Wave {
 public:
  Wave(const Context& context, const Experts& experts, const ExpertTable& table, Matrix x,
       const Routing& routing, Matrix out)
      : launcher_(context.launcher),
        experts_(experts),
        table_(table),
        x_(x),
        routing_(routing),
        out_(out),
        routed_(Count(experts.routed)),
        visits_(x.rows * routing.top_k()) {
    const int padded = Padded(x.rows) * routing.top_k();
    panel_rows_ = padded > kFewRows * routed_ ? kManyRows : kFewRows;
    panels_ = std::min(padded, routed_ + padded / panel_rows_);
    context.workspace.Divide([&](Workspace& space) { Divide(space); });
  }

  void Run() {
    GroupVisits();
    Activate();
    if (experts_.gather) {
      const std::array both{routed_part_.activations, shared_part_.activations};
      experts_.gather(std::span(both).first(experts_.shared ? 2 : 1));
    }
    Narrow(table_.down, routed_part_.activations, 1, narrowed_[0]);
    MultiplyRouted(std::array{Routed{&table_.down, narrowed_[0], routed_part_.results}});
    if (const auto& shared = experts_.shared) {
      Linear(launcher_, shared_part_.activations,
             std::array{Into(shared->down, shared_part_.results)}, narrowed_[0]);
    }
    launcher_.Add(kMixResults,
                  {{Padded(x_.rows), CeilDiv(out_.cols, kRowThreads)}, {ThreadsFor(out_.cols)}},
                  MixArgs{ViewOf(routed_part_.results), ViewOf(routing_.weights), routing_.top_k(),
                          ViewOf(shared_part_.results), ViewOf(out_), x_.rows, out_.cols});
  }

 private:
  struct Matrices {
    Matrix activations;
    Matrix gate;  // This rank's part of the activations.
    Matrix up;
    Matrix results;
  };

  struct Routed {
    const PartTable* table;
    NarrowedRows x;
    Matrix out;
  };

  static Projection Into(const Expert::Part& part, Matrix out) {
    return {part.weight.get(), BiasOf(part), out};
  }

  void Divide(Workspace& space) {
    const auto take = [&](int rows, int width, int first, int local) {
      const Matrix activations = space.Take(rows, width);
      const Matrix gate = activations.data != nullptr ? activations.Cols(first, local) : Matrix{};
      return Matrices{activations, gate, space.Take(rows, local), space.Take(rows, out_.cols)};
    };
    routed_part_ =
        take(visits_, table_.down.inputs, experts_.routed[0].first_activation, table_.gate.outputs);
    std::ptrdiff_t row_bytes = std::max(
        {table_.gate.narrowed_bytes, table_.up.narrowed_bytes, table_.down.narrowed_bytes});
    if (const auto& shared = experts_.shared) {
      shared_part_ = take(x_.rows, shared->down.weight->inputs(), shared->first_activation,
                          shared->gate.weight->outputs());
      for (const Expert::Part* part : {&shared->gate, &shared->up, &shared->down}) {
        row_bytes = std::max(row_bytes, ViewOf(*part->weight).narrowed_bytes());
      }
    }
    narrowed_[0] = NarrowedRows::Take(space, visits_, row_bytes);
    narrowed_[1] =
        table_.shares_input ? narrowed_[0] : NarrowedRows::Take(space, visits_, row_bytes);
    grouped_ = {space.Take<int>(visits_), space.Take<int>(visits_), space.Take<Panel>(panels_),
                space.Take<int>(1)};
  }

  void GroupVisits() {
    launcher_.Add(kGroupVisits, {{}, {ThreadsFor(std::max(routed_, panels_))}, 4 * routed_},
                  GroupArgs{ViewOf(routing_.experts), routing_.top_k(), grouped_, visits_, routed_,
                            panel_rows_});
  }

  void Activate() {
    const auto activate = [&](const Matrices& part) {
      Glu(launcher_, experts_.activation, part.gate, part.up, part.gate);
    };
    Narrow(table_.gate, x_, routing_.top_k(), narrowed_[0]);
    if (!table_.shares_input) Narrow(table_.up, x_, routing_.top_k(), narrowed_[1]);
    MultiplyRouted(std::array{Routed{&table_.gate, narrowed_[0], routed_part_.gate},
                              Routed{&table_.up, narrowed_[1], routed_part_.up}});
    activate(routed_part_);
    if (const auto& shared = experts_.shared) {
      Linear(launcher_, x_,
             std::array{Into(shared->gate, shared_part_.gate), Into(shared->up, shared_part_.up)},
             narrowed_[0]);
      activate(shared_part_);
    }
  }

  void Narrow(const PartTable& table, Matrix x, int repeats, NarrowedRows out) {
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
    ProductShape shape{.panel_rows = panel_rows_};
    std::set<Method> methods;
    for (const auto& [table, x, out] : products) {
      args.products[shape.products++] = {
          .by_expert = table->factors(), .x = x.data, .x_stride = x.stride, .out = ViewOf(out)};
      shape.outputs = std::max(shape.outputs, table->outputs);
      shape.spans = std::max(shape.spans, table->spans);
      methods.insert(table->methods.begin(), table->methods.end());
    }
    for (const Method method : methods) {
      shape.method = method;
      Multiply(launcher_, shape, args);
    }
  }

  Launcher& launcher_;
  const Experts& experts_;
  const ExpertTable& table_;
  Matrix x_;
  Routing routing_;
  Matrix out_;
  int routed_;
  int visits_;
  int panel_rows_;
  int panels_;  // No routing needs more.

  Matrices routed_part_;
  Matrices shared_part_;
  std::array<NarrowedRows, 2> narrowed_;
  Visits grouped_;
};

}  // namespace

void Route(Launcher& launcher, Matrix logits, const RouterSpec& spec, const Routing& out) {
  CheckRouter(logits, spec, out);
  const int routed = logits.cols - (spec.shared ? 1 : 0);
  launcher.Add(kRoute, {{Padded(logits.rows)}, {ThreadsFor(routed)}, 8 * routed},
               RouteArgs{ViewOf(logits), logits.rows, routed, spec.top_k, spec.normalize,
                         spec.shared, ViewOf(out.experts), ViewOf(out.weights)});
}

void AddExperts(const Context& context, Matrix x, const Routing& routing, const Experts& experts,
                Matrix out) {
  CheckMixture(x, routing, experts, out);
  const ExpertTable& table = TableOf(context.launcher, experts);
  // This depends on whole widths alone, since all ranks must cut their waves alike.
  const int shared_width = experts.shared ? experts.shared->down.weight->inputs() : 0;
  const std::int64_t row_floats =
      std::int64_t{2} * routing.top_k() * (x.cols + table.down.inputs) + 2 * shared_width + x.cols;
  const int wave_rows = context.WaveRows(x.rows, 4 * row_floats);
  for (int first = 0; first < x.rows; first += wave_rows) {
    const int rows = std::min(wave_rows, x.rows - first);
    Wave(context, experts, table, x.Rows(first, rows), routing.Rows(first, rows),
         out.Rows(first, rows))
        .Run();
  }
}

}  // namespace lockstep::cuda
