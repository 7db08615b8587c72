#include "ops/cuda/mma_experts.h"

#include <algorithm>
#include <array>

#include "ops/cuda/mma_products.h"
#include "ops/cuda/rows.h"

namespace lockstep::cuda::mma {
namespace {

const MmaWeightView& WeightOfPart(const Expert::Part& part) {
  return ViewOf<MmaWeightView>(*part.weight);
}

// Whether any weight has an order of inputs.
bool AnyOrder(const Experts& experts, const Wave::Table& table) {
  const auto ordered = [](const Expert::Part& part) {
    return part.weight && WeightOfPart(part).order_id != 0;
  };
  const auto& shared = experts.shared;
  return table.gate.ordered || table.up.ordered || table.down.ordered ||
         (shared && (ordered(shared->gate) || ordered(shared->up) || ordered(shared->down)));
}

}  // namespace

Wave::Table::Table(Launcher& launcher, const Experts& experts)
    : ExpertTable(launcher, experts), fused(AllGatesAndUps(Fuses)) {}

// Each wave reads the experts' weights again, so this counts no room that the routed ones do not
// need.
std::int64_t Wave::RowBytes(const Experts& experts, const Table& table, int hidden, int top_k) {
  const int width = table.down.inputs;
  const int shared_width = SharedWidth(experts);
  std::int64_t visit = 4 * hidden + 2 * width;
  if (!table.fused) visit += 8 * width;
  if (AnyOrder(experts, table)) visit += 2 * std::max({hidden, width, shared_width});
  return top_k * visit + 6 * hidden + 10 * shared_width;
}

Wave::Wave(const Context& context, const Experts& experts, const Table& table, Matrix x,
           const Routing& routing, Matrix out)
    : ExpertWave(context, experts, x, routing, out),
      table_(table),
      kernels_(KernelsFor(context, std::min(padded_visits_, Count(experts.routed)),
                          CeilDiv(padded_visits_, Count(experts.routed)),
                          (experts.activation.gated() ? 2 : 1) * table.up.outputs, x.cols)) {}

void Wave::Divide(Workspace& space) {
  const auto take_room = [&](bool fused, int rows, int cols) {
    if (fused) return Unfused{};
    const Matrix up = space.Take(rows, cols);
    return Unfused{experts_.activation.gated() ? space.Take(rows, cols) : up, up};
  };
  routed_ = TakeMatrices(space, TakeOperand(context_, visits_, table_.down.inputs),
                         experts_.routed[0].first_activation, table_.up.outputs);
  routed_room_ = take_room(table_.fused, visits_, table_.up.outputs);
  if (const auto& shared = experts_.shared) {
    const int width = shared->down.weight->inputs();
    const int local = shared->up.weight->outputs();
    shared_ =
        TakeMatrices(space, TakeOperand(context_, x_.rows, width), shared->first_activation, local);
    shared_room_ = take_room(
        shared->gate.weight && Fuses(WeightOfPart(shared->gate), WeightOfPart(shared->up)), x_.rows,
        local);
  }
  if (!IsOperand(context_, x_)) rounded_ = TakeOperand(context_, x_.rows, x_.cols);
  if (AnyOrder(experts_, table_)) {
    ordered_ = TakeOperand(context_, visits_,
                           std::max({x_.cols, table_.down.inputs, SharedWidth(experts_)}));
  }
}

void Wave::Activate() {
  Matrix x = x_;
  if (!IsOperand(context_, x)) {
    MakeOperand(
        context_.launcher,
        {.x = TypedViewOf(x), .rows = x.rows, .inputs = x.cols, .out = TypedViewOf(rounded_)});
    x = rounded_;
  }
  if (table_.fused) {
    MultiplyRouted(table_.gate, {.products = {{.out = TypedViewOf(routed_.local)},
                                              {.by_expert = table_.up.factors()}},
                                 .gated = true,
                                 .activation = experts_.activation,
                                 .x = InputFor(table_.gate, x, top_k_)});
  } else {
    if (experts_.activation.gated()) {
      MultiplyRouted(table_.gate, {.products = {{.out = TypedViewOf(routed_room_.gate)}},
                                   .x = InputFor(table_.gate, x, top_k_)});
    }
    MultiplyRouted(table_.up, {.products = {{.out = TypedViewOf(routed_room_.up)}},
                               .x = InputFor(table_.up, x, top_k_)});
    Glu(context_.launcher, experts_.activation, routed_room_.gate, routed_room_.up, routed_.local);
  }
  if (!experts_.shared) return;
  const Projection up = Into(experts_.shared->up, shared_room_.up);
  if (experts_.activation.gated()) {
    GatedLinear(context_, x, experts_.activation, Into(experts_.shared->gate, shared_.local), up,
                ordered_, shared_room_.gate);
  } else {
    Linear(context_, x, std::array{up}, ordered_);
    Glu(context_.launcher, experts_.activation, up.out, up.out, shared_.local);
  }
}

void Wave::ProjectDown() {
  MultiplyRouted(table_.down, {.products = {{.out = TypedViewOf(routed_.results)}},
                               .x = InputFor(table_.down, routed_.activations, 1)});
  if (const auto& shared = experts_.shared) {
    Linear(context_, shared_.activations, std::array{Into(shared->down, shared_.results)},
           ordered_);
  }
}

OperandRows Wave::InputFor(const PartTable<MmaFactor>& table, Matrix x, int repeats) {
  if (!table.ordered) return OperandRowsOf(x, repeats);
  MakeOperand(context_.launcher, {.by_expert = table.factors(),
                                  .experts = grouped_.experts,
                                  .x = TypedViewOf(x),
                                  .rows = visits_,
                                  .inputs = table.inputs,
                                  .repeats = repeats,
                                  .out = TypedViewOf(ordered_)});
  return OperandRowsOf(ordered_);
}

// One launch for each method that an expert needs. Its blocks pass over the other experts.
void Wave::MultiplyRouted(const PartTable<MmaFactor>& table, MmaArgs args) {
  args.products[0].by_expert = table.factors();
  args.count = args.gated ? 2 : 1;
  args.rows = visits_;
  args.visits = grouped_;
  for (const MmaMethod method : table.methods) {
    Multiply(context_, kernels_, method, panels_, std::array{table.outputs}, args);
  }
}

}  // namespace lockstep::cuda::mma
