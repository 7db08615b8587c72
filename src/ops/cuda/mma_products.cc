#include "ops/cuda/mma_products.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "ops/cuda/kernels/rows.h"
#include "ops/cuda/products.h"
#include "ops/cuda/rows.h"
#include "ops/cuda/weights.h"
#include "ops/shapes.h"

namespace lockstep::cuda::mma {
namespace {

// The panels that go through all outputs together. Their rows stay in the L2 cache meanwhile.
constexpr int kBandPanels = 16;

const MmaWeightView& WeightOf(const Projection& projection) {
  return ViewOf<MmaWeightView>(*projection.weight);
}

bool NeedsRoom(const Context& context, Matrix x, std::span<const Projection> projections) {
  return !IsOperand(context, x) || std::ranges::any_of(projections, [](const Projection& each) {
    return WeightOf(each).input_order != nullptr;
  });
}

// `x` itself if it will do, or else a copy in `room`.
OperandRows OperandFor(const Context& context, Matrix x, const std::int32_t* input_order,
                       Matrix room) {
  if (input_order == nullptr && IsOperand(context, x)) return OperandRowsOf(x);
  MakeOperand(context.launcher, {.input_order = input_order,
                                 .x = TypedViewOf(x),
                                 .rows = x.rows,
                                 .inputs = x.cols,
                                 .out = TypedViewOf(room)});
  return OperandRowsOf(room);
}

// The projections have one method.
void MultiplyDense(const Context& context, std::span<const Projection> projections, MmaArgs args) {
  std::array<int, MmaArgs::kMaxProducts> outputs{};
  int total = 0;
  for (const Projection& projection : projections) {
    outputs[args.count] = projection.weight->outputs();
    total += projection.weight->outputs();
    args.products[args.count++] = {.factor = FactorOf(*projection.weight, projection.bias),
                                   .out = TypedViewOf(projection.out),
                                   .accumulate = projection.accumulate};
  }
  const MmaWeightView& weight = WeightOf(projections.front());
  const MmaKernels& kernels = KernelsFor(context, 1, Padded(args.rows), total, weight.inputs);
  Multiply(context, kernels, weight.method, CeilDiv(Padded(args.rows), kernels.rows),
           std::span(outputs).first(args.count), args);
}

// Calls `body(x, projections, room, floats)` for waves of rows, where `floats` has `float_cols`.
template <typename Body>
void ForEachWave(const Context& context, Matrix x, std::span<const Projection> projections,
                 int float_cols, const Body& body) {
  for (const Projection& projection : projections) CheckProduct(x, projection);
  if (x.rows == 0 || projections.empty()) return;
  if (x.rows > kMostGraphRows) context.launcher.SkipGraph();
  const int room_cols = NeedsRoom(context, x, projections) ? x.cols : 0;
  const int row_bytes = 2 * room_cols + 4 * float_cols;
  if (row_bytes == 0) return body(x, projections, Matrix{}, Matrix{});

  const int wave_rows = context.WaveRows(x.rows, row_bytes);
  Matrix room;
  Matrix floats;
  context.workspace.Divide([&](Workspace& space) {
    room = TakeOperand(context, wave_rows, room_cols);
    floats = space.Take(wave_rows, float_cols);
  });
  std::vector<Projection> wave(projections.begin(), projections.end());
  for (int first = 0; first < x.rows; first += wave_rows) {
    const int rows = std::min(wave_rows, x.rows - first);
    for (int i = 0; i < Count(wave); ++i) wave[i].out = projections[i].out.Rows(first, rows);
    body(x.Rows(first, rows), wave, room.Rows(0, rows), floats.Rows(0, rows));
  }
}

}  // namespace

void Linear(const Context& context, Matrix x, std::span<const Projection> projections) {
  ForEachWave(context, x, projections, 0,
              [&](Matrix rows, std::span<const Projection> wave, Matrix room, Matrix) {
                Linear(context, rows, wave, room);
              });
}

void GatedLinear(const Context& context, Matrix x, const Activation& activation,
                 const Projection& gate, const Projection& up) {
  CheckShape(up.out, gate.out.rows, gate.out.cols);
  CHECK(!gate.accumulate && !up.accumulate, "a gated unit that accumulates");
  ForEachWave(context, x, std::array{gate, up},
              Fuses(WeightOf(gate), WeightOf(up)) ? 0 : gate.out.cols,
              [&](Matrix rows, std::span<const Projection> wave, Matrix room, Matrix gate_room) {
                GatedLinear(context, rows, activation, wave[0], wave[1], room, gate_room);
              });
}

void Embed(const Context& context, const Weight& table, std::span<const TokenId> tokens,
           Matrix out) {
  CheckEmbedding(table, tokens, out);
  const int threads = std::min(RoundUp(out.cols, kWarp), kRowThreads);
  context.launcher.Add(kEmbedRounded, {{Padded(out.rows), CeilDiv(out.cols, threads)}, {threads}},
                       MmaEmbedArgs{ViewOf<MmaWeightView>(table), context.dtype,
                                    context.launcher.Stage(tokens), out.rows, ViewOf(out)});
}

MmaFactor FactorOf(const Weight& weight, const Vector* bias) {
  return {ViewOf<MmaWeightView>(weight), bias != nullptr ? bias->data.get() : nullptr};
}

bool Fuses(const MmaWeightView& gate, const MmaWeightView& up) {
  return gate.method == up.method && gate.order_id == up.order_id;
}

bool IsOperand(const Context& context, Matrix x) {
  return x.dtype == context.dtype && reinterpret_cast<std::uintptr_t>(x.data) % 16 == 0 &&
         x.stride % 8 == 0;
}

OperandRows OperandRowsOf(Matrix operand, int repeats) {
  return {static_cast<const std::uint16_t*>(operand.data), operand.stride, repeats};
}

Matrix TakeOperand(const Context& context, int rows, int cols) {
  const int stride = RoundUp(cols, 8);
  return {context.workspace.Take<std::uint16_t>(std::int64_t{rows} * stride), rows, cols, stride,
          context.dtype};
}

void MakeOperand(Launcher& launcher, const OperandArgs& args) {
  launcher.Add(kMakeOperand,
               {{Padded(args.rows), CeilDiv(args.inputs, kNarrowInputs)}, {kNarrowThreads}}, args);
}

// Projections with the same order of inputs share their operand, and those of them with the same
// method share launches, wherever they are in the list.
void Linear(const Context& context, Matrix x, std::span<const Projection> projections,
            Matrix room) {
  std::vector<Projection> rest(projections.begin(), projections.end());
  while (!rest.empty()) {
    const MmaWeightView& leader = WeightOf(rest.front());
    const OperandRows operand = OperandFor(context, x, leader.input_order, room);
    for (int method = 0; method < kMmaMethods; ++method) {
      const auto others = std::ranges::stable_partition(rest, [&](const Projection& projection) {
        const MmaWeightView& weight = WeightOf(projection);
        return weight.order_id == leader.order_id && weight.method == MmaMethod{method};
      });
      const int count = Count(rest) - Count(others);
      for (int first = 0; first < count; first += MmaArgs::kMaxProducts) {
        MultiplyDense(
            context, std::span(rest).subspan(first, std::min(count - first, MmaArgs::kMaxProducts)),
            {.x = operand, .rows = x.rows});
      }
      rest.erase(rest.begin(), others.begin());
    }
  }
}

void GatedLinear(const Context& context, Matrix x, const Activation& activation,
                 const Projection& gate, const Projection& up, Matrix room, Matrix gate_room) {
  if (!Fuses(WeightOf(gate), WeightOf(up))) {
    Linear(context, x, std::array{Projection{gate.weight, gate.bias, gate_room}, up}, room);
    return Glu(context.launcher, activation, gate_room, up.out, gate.out);
  }
  MultiplyDense(context, std::array{gate, up},
                {.gated = true,
                 .activation = activation,
                 .x = OperandFor(context, x, WeightOf(gate).input_order, room),
                 .rows = x.rows});
}

const MmaKernels& KernelsFor(const Context& context, int matrices, int rows, int outputs,
                             int inputs) {
  const auto fills = [&](const MmaKernels& kernels) {
    const std::int64_t blocks =
        std::int64_t{matrices} * CeilDiv(rows, kernels.rows) * CeilDiv(outputs, kernels.outputs);
    return std::int64_t{outputs} * inputs < kLeastFillingWeights ||
           100 * blocks >= kernels.least_fill * context.launcher.gpu().multiprocessors();
  };
  if (2 * rows > kMmaForManyRows.rows && fills(kMmaForManyRows)) return kMmaForManyRows;
  return rows > kMmaForFewRows.rows && fills(kMmaForSomeRows) ? kMmaForSomeRows : kMmaForFewRows;
}

void Multiply(const Context& context, const MmaKernels& kernels, MmaMethod method, int panels,
              std::span<const int> outputs, MmaArgs args) {
  int blocks = 0;
  if (args.gated) {
    blocks = CeilDiv(outputs.front(), kernels.outputs / 2);
  } else {
    for (int i = 0; i < args.count; ++i) {
      MmaProduct& product = args.products[i];
      CHECK(product.out.dtype == DType::kFloat32, "a product into {}", NameOf(product.out.dtype));
      product.first_block = blocks;
      blocks += CeilDiv(outputs[i], kernels.outputs);
    }
  }
  const auto& by_method = context.dtype == DType::kFloat16 ? kernels.float16 : kernels.bfloat16;
  const int bands = CeilDiv(panels, kBandPanels);
  context.launcher.Add(by_method[ToIndex(method)],
                       {{CeilDiv(panels, bands), blocks, bands}, {kernels.threads}}, args);
}

}  // namespace lockstep::cuda::mma
