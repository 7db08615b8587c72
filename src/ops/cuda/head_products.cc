#include "ops/cuda/head_products.h"

#include <algorithm>
#include <array>
#include <vector>

#include "ops/cuda/expert_table.h"
#include "ops/cuda/kernels/experts.h"
#include "ops/cuda/kernels/rows.h"
#include "ops/cuda/mma_products.h"
#include "ops/cuda/products.h"
#include "ops/cuda/weights.h"
#include "ops/shapes.h"

namespace lockstep::cuda {
namespace {

using HeadWeights = std::span<const std::unique_ptr<Weight>>;

constexpr int kManyHeadRows = 32;  // In a panel. Every portable kernel's warps can divide it.

// The heads' weights as kernels find them.
template <typename Entry>
class HeadTable {
 public:
  HeadTable(Launcher& launcher, HeadWeights heads)
      : memory_(launcher.Allocate(heads.size() * sizeof(Entry))) {
    std::vector<Entry> entries;
    for (const auto& weight : heads) {
      sources_.push_back(weight.get());
      entries.push_back({ViewOf<decltype(Entry::weight)>(*weight)});
      const auto& view = entries.back().weight;
      CHECK(view.method == entries.front().weight.method && view.input_order == nullptr,
            "the weights of heads differ in format, or have an order of inputs");
    }
    launcher.Upload(std::as_bytes(std::span(entries)), memory_.get());
  }

  static const Entry* Of(Launcher& launcher, HeadWeights heads) {
    return reinterpret_cast<const Entry*>(
        KeptTable<HeadTable>(launcher, *heads.front(), heads).memory_.get());
  }

  bool Describes(HeadWeights heads) const {
    return std::ranges::equal(sources_, heads, {}, {}, [](const auto& each) { return each.get(); });
  }

 private:
  std::vector<const Weight*> sources_;
  DeviceMemory memory_;
};

// Groups the rows of `x` by head. It divides the workspace, of which `take_more` gets the rest.
template <typename TakeMore>
Visits GroupByHead(const Context& context, Matrix x, int heads, int panel_rows,
                   const TakeMore& take_more) {
  const int tokens = x.rows / heads;
  Visits visits;
  context.workspace.Divide([&](Workspace& space) {
    visits = {.queue = space.Take<int>(x.rows),
              .panels = space.Take<Panel>(heads * CeilDiv(tokens, panel_rows)),
              .panel_count = space.Take<int>(1)};
    take_more(space);
  });
  context.launcher.Add(kListHeadVisits, {{heads}, {std::min(Padded(tokens), kRowThreads)}},
                       HeadVisitArgs{visits, tokens, panel_rows});
  return visits;
}

void MultiplyHeads(const Context& context, Matrix x, HeadWeights heads, Matrix out) {
  Launcher& launcher = context.launcher;
  const auto* const table = HeadTable<Factor>::Of(launcher, heads);
  const WeightView& weight = ViewOf(*heads.front());
  const int tokens = x.rows / Count(heads);
  const int panel_rows = tokens > kFewRows ? kManyHeadRows : kFewRows;
  NarrowedRows room;
  const Visits visits = GroupByHead(context, x, Count(heads), panel_rows, [&](Workspace& space) {
    room = NarrowedRows::Take(space, x.rows, weight.narrowed_bytes());
  });
  NarrowRows(launcher,
             {.weight = weight,
              .x = ViewOf(x),
              .rows = x.rows,
              .repeats = 1,
              .out = room.data,
              .out_stride = room.stride},
             x.cols);

  Multiply(launcher,
           {.method = weight.method,
            .products = 1,
            .outputs = weight.outputs,
            .spans = weight.spans(),
            .panel_rows = panel_rows},
           {.products =
                {{.by_expert = table, .x = room.data, .x_stride = room.stride, .out = ViewOf(out)}},
            .rows = x.rows,
            .panels = Count(heads) * CeilDiv(Padded(tokens), panel_rows),
            .visits = visits});
}

void MultiplyHeadsOnTensorCores(const Context& context, Matrix x, HeadWeights heads, Matrix out) {
  Launcher& launcher = context.launcher;
  const auto* const table = HeadTable<MmaFactor>::Of(launcher, heads);
  const int tokens = x.rows / Count(heads);
  const MmaKernels& kernels =
      mma::KernelsFor(context, Count(heads), Padded(tokens), out.cols, x.cols);
  const bool ready = mma::IsOperand(context, x);
  Matrix operand = x;
  const Visits visits = GroupByHead(context, x, Count(heads), kernels.rows, [&](Workspace&) {
    if (!ready) operand = mma::TakeOperand(context, x.rows, x.cols);
  });
  if (!ready) {
    mma::MakeOperand(
        launcher,
        {.x = TypedViewOf(x), .rows = x.rows, .inputs = x.cols, .out = TypedViewOf(operand)});
  }
  mma::Multiply(context, kernels, ViewOf<MmaWeightView>(*heads.front()).method,
                Count(heads) * CeilDiv(Padded(tokens), kernels.rows), std::array{out.cols},
                {.products = {{.by_expert = table, .out = TypedViewOf(out)}},
                 .count = 1,
                 .x = mma::OperandRowsOf(operand),
                 .rows = x.rows,
                 .visits = visits});
}

}  // namespace

void LinearHeads(const Context& context, Matrix x, HeadWeights heads, Matrix out) {
  CheckHeadProducts(x, heads, out);
  const int count = Count(heads);
  const int wave_rows = count * context.WaveRows(x.rows / count, std::int64_t{4} * count * x.cols);
  const auto multiply = context.uses_tensor_cores() ? MultiplyHeadsOnTensorCores : MultiplyHeads;
  for (int first = 0; first < x.rows; first += wave_rows) {
    const int rows = std::min(wave_rows, x.rows - first);
    multiply(context, x.Rows(first, rows), heads, out.Rows(first, rows));
  }
}

}  // namespace lockstep::cuda
