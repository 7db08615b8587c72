#include "ops/cuda/head_products.h"

#include <algorithm>
#include <array>
#include <vector>

#include "ops/cuda/mma_products.h"
#include "ops/cuda/products.h"
#include "ops/cuda/weights.h"
#include "ops/shapes.h"

namespace lockstep::cuda {
namespace {

using HeadWeights = std::span<const std::unique_ptr<Weight>>;

constexpr int kManyHeadRows = 32;  // In a panel. Every portable kernel's warps can divide it.

// Returns the heads' weights as kernels find them. The table is made once, and kept with the first.
template <typename Entry>
const Entry* HeadTable(Launcher& launcher, HeadWeights heads) {
  struct Table {
    std::vector<const Weight*> sources;
    DeviceMemory memory;
  };
  std::shared_ptr<void>& kept = static_cast<const DeviceWeight&>(*heads.front()).attachment();
  if (!kept || !std::ranges::equal(static_cast<const Table*>(kept.get())->sources, heads, {}, {},
                                   [](const auto& weight) { return weight.get(); })) {
    Table table{.memory = launcher.Allocate(heads.size() * sizeof(Entry))};
    std::vector<Entry> entries;
    for (const auto& weight : heads) {
      table.sources.push_back(weight.get());
      const auto& view =
          entries.emplace_back(Entry{ViewOf<decltype(Entry::weight)>(*weight)}).weight;
      CHECK(view.method == entries.front().weight.method && view.input_order == nullptr,
            "the weights of heads differ in format, or have an order of inputs");
    }
    launcher.Upload(std::as_bytes(std::span(entries)), table.memory.get());
    kept = std::make_shared<Table>(std::move(table));
  }
  return reinterpret_cast<const Entry*>(static_cast<const Table*>(kept.get())->memory.get());
}

// Groups the rows of `tokens` by head. No kernel writes these visits.
Visits StageHeadVisits(Launcher& launcher, int tokens, int heads, int panel_rows) {
  std::vector<int> queue;
  std::vector<Panel> panels;
  for (int head = 0; head < heads; ++head) {
    for (int first = 0; first < tokens; first += panel_rows) {
      panels.push_back({head, head * tokens + first, std::min(panel_rows, tokens - first)});
    }
    for (int token = 0; token < tokens; ++token) queue.push_back(token * heads + head);
  }
  return {.queue = const_cast<int*>(launcher.Stage(queue)),
          .panels = const_cast<Panel*>(launcher.Stage(panels)),
          .panel_count = const_cast<int*>(launcher.Stage(std::array{Count(panels)}))};
}

void MultiplyHeads(const Context& context, Matrix x, HeadWeights heads, Matrix out) {
  Launcher& launcher = context.launcher;
  const auto* const table = HeadTable<Factor>(launcher, heads);
  const WeightView& weight = ViewOf(*heads.front());
  NarrowedRows room;
  context.workspace.Divide(
      [&](Workspace& space) { room = NarrowedRows::Take(space, x.rows, weight.narrowed_bytes()); });
  NarrowRows(launcher,
             {.weight = weight,
              .x = ViewOf(x),
              .rows = x.rows,
              .repeats = 1,
              .out = room.data,
              .out_stride = room.stride},
             x.cols);

  const int tokens = x.rows / Count(heads);
  const int panel_rows = tokens > kFewRows ? kManyHeadRows : kFewRows;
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
            .visits = StageHeadVisits(launcher, tokens, Count(heads), panel_rows)});
}

void MultiplyHeadsOnTensorCores(const Context& context, Matrix x, HeadWeights heads, Matrix out) {
  Launcher& launcher = context.launcher;
  const auto* const table = HeadTable<MmaFactor>(launcher, heads);
  Matrix operand = x;
  if (!mma::IsOperand(context, x)) {
    context.workspace.Divide(
        [&](Workspace&) { operand = mma::TakeOperand(context, x.rows, x.cols); });
    mma::MakeOperand(
        launcher,
        {.x = TypedViewOf(x), .rows = x.rows, .inputs = x.cols, .out = TypedViewOf(operand)});
  }

  const int tokens = x.rows / Count(heads);
  const MmaKernels& kernels =
      mma::KernelsFor(context, Count(heads), Padded(tokens), out.cols, x.cols);
  mma::Multiply(context, kernels, ViewOf<MmaWeightView>(*heads.front()).method,
                Count(heads) * CeilDiv(Padded(tokens), kernels.rows), std::array{out.cols},
                {.products = {{.by_expert = table, .out = TypedViewOf(out)}},
                 .count = 1,
                 .x = mma::OperandRowsOf(operand),
                 .rows = x.rows,
                 .visits = StageHeadVisits(launcher, tokens, Count(heads), kernels.rows)});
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
