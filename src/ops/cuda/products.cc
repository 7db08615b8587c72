#include "ops/cuda/products.h"

#include <algorithm>
#include <vector>

#include "ops/cuda/weights.h"
#include "ops/shapes.h"

namespace lockstep::cuda {
namespace {

const ProductKernel& KernelFor(Method method, bool few_rows) {
  return method >= Method::kInt8 ? IntegerKernelFor(method, few_rows)
                                 : FloatKernelFor(method, few_rows);
}

// Warps of a block that take different rows find each other's weights in the L1 cache.
int PanelRows(Method method, int rows) {
  const int warp_rows = KernelFor(method, rows <= kFewRows).rows;
  return std::clamp(Padded(rows), warp_rows, ProductArgs::kMaxRowWarps * warp_rows);
}

// Launches the first products of `rest` that one kernel can take, and drops them from it.
void MultiplySome(Launcher& launcher, int rows, std::span<const Projection>& rest,
                  const WeightView& narrowed, NarrowedRows x) {
  const Method method = ViewOf(*rest.front().weight).method;
  ProductShape shape{.method = method, .panel_rows = PanelRows(method, rows)};
  ProductArgs args{.rows = rows, .panels = CeilDiv(Padded(rows), shape.panel_rows)};
  for (; !rest.empty() && shape.products < ProductArgs::kMaxProducts; rest = rest.subspan(1)) {
    const Projection& projection = rest.front();
    const WeightView& weight = ViewOf(*projection.weight);
    if (weight.method != method || !NarrowsAlike(weight, narrowed)) break;
    args.products[shape.products++] = {.factor = FactorOf(*projection.weight, projection.bias),
                                       .x = x.data,
                                       .x_stride = x.stride,
                                       .out = ViewOf(projection.out),
                                       .accumulate = projection.accumulate};
    shape.outputs = std::max(shape.outputs, weight.outputs);
    shape.spans = weight.spans();
  }
  Multiply(launcher, shape, args);
}

}  // namespace

Factor FactorOf(const Weight& weight, const Vector* bias) {
  return {ViewOf(weight), bias != nullptr ? bias->data.get() : nullptr};
}

bool NarrowsAlike(const WeightView& a, const WeightView& b) {
  if (a.input_order != b.input_order || a.narrows != b.narrows) return false;
  if (!a.integers() && !b.integers()) return true;
  return a.format.format == b.format.format && a.format.run == b.format.run;
}

void NarrowRows(Launcher& launcher, const NarrowArgs& args, int inputs) {
  launcher.Add(kNarrowRows, {{Padded(args.rows), CeilDiv(inputs, kNarrowInputs)}, {kNarrowThreads}},
               args);
}

void Multiply(Launcher& launcher, const ProductShape& shape, const ProductArgs& args) {
  const ProductKernel& chosen = KernelFor(shape.method, shape.panel_rows == kFewRows);
  const int row_warps = shape.panel_rows / chosen.rows;
  // The rounds are as few and as even as they can be.
  const int rounds = CeilDiv(shape.spans, ProductArgs::kMaxWarps / row_warps);
  launcher.Add(chosen.kernel,
               {{args.panels * CeilDiv(shape.outputs, chosen.outputs), shape.products},
                {kWarp, CeilDiv(shape.spans, rounds), row_warps}},
               args);
}

void Linear(Launcher& launcher, Matrix x, std::span<const Projection> projections,
            NarrowedRows room) {
  const WeightView* narrowed = nullptr;
  while (!projections.empty()) {
    const WeightView& weight = ViewOf(*projections.front().weight);
    if (narrowed == nullptr || !NarrowsAlike(weight, *narrowed)) {
      narrowed = &weight;
      NarrowRows(launcher,
                 {.weight = weight,
                  .x = ViewOf(x),
                  .rows = x.rows,
                  .repeats = 1,
                  .out = room.data,
                  .out_stride = room.stride},
                 x.cols);
    }
    MultiplySome(launcher, x.rows, projections, *narrowed, room);
  }
}

void Linear(const Context& context, Matrix x, std::span<const Projection> projections) {
  std::ptrdiff_t row_bytes = 0;
  for (const Projection& projection : projections) {
    CheckProduct(x, projection);
    row_bytes = std::max(row_bytes, ViewOf(*projection.weight).narrowed_bytes());
  }
  if (x.rows == 0 || projections.empty()) return;
  if (x.rows > kMostGraphRows) context.launcher.SkipGraph();

  const int wave_rows = context.WaveRows(x.rows, row_bytes);
  NarrowedRows room;
  context.workspace.Divide(
      [&](Workspace& space) { room = NarrowedRows::Take(space, wave_rows, row_bytes); });
  std::vector<Projection> wave(projections.begin(), projections.end());
  for (int first = 0; first < x.rows; first += wave_rows) {
    const int rows = std::min(wave_rows, x.rows - first);
    for (int i = 0; i < Count(wave); ++i) wave[i].out = projections[i].out.Rows(first, rows);
    Linear(context.launcher, x.Rows(first, rows), wave, room);
  }
}

void Embed(Launcher& launcher, const Weight& table, std::span<const TokenId> tokens, Matrix out) {
  CheckEmbedding(table, tokens, out);
  launcher.Add(kEmbed, {{Padded(out.rows), CeilDiv(out.cols, kWarp * recipe::kBlock)}, {kWarp}},
               EmbedArgs{ViewOf(table), launcher.Stage(tokens), out.rows, ViewOf(out)});
}

}  // namespace lockstep::cuda
