#include "ops/cpu/tensor_core_products.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <vector>

#include "base/float_mode.h"
#include "ops/cpu/parallel.h"
#include "ops/shapes.h"
#include "ops/tensor_core_weights.h"

namespace lockstep::cpu {
namespace {

constexpr int kTaskOutputs = 32;

// Holds each weight as the 16-bit float that a tensor core multiplies, whatever its format.
class RoundedWeight final : public Weight {
 public:
  explicit RoundedWeight(const HostMatrix& source)
      : Weight(source.outputs, source.inputs),
        order_(recipe::ReadInputOrder(source)),
        width_(RoundUp(source.inputs, recipe::kChunk)),
        values_(width_ * source.outputs),
        bytes_(Bytes(source)) {}

  static std::int64_t Bytes(const HostMatrix& source) {
    const bool ordered = source.encoding && source.encoding->has_input_order;
    return std::int64_t{2} * source.outputs * RoundUp(source.inputs, recipe::kChunk) +
           (ordered ? std::int64_t{4} * source.inputs : 0);
  }

  std::int64_t bytes() const override { return bytes_; }
  std::span<const std::int32_t> order() const { return order_; }
  std::ptrdiff_t width() const { return width_; }
  int InputAt(int position) const { return order_.empty() ? position : order_[position]; }
  std::uint16_t* Row(int output) { return &values_[output * width_]; }
  const std::uint16_t* Row(int output) const { return &values_[output * width_]; }

 private:
  std::vector<std::int32_t> order_;
  std::ptrdiff_t width_;  // With the padding.
  std::vector<std::uint16_t> values_;
  std::int64_t bytes_;
};

// The rows that visit one expert, and the weight of each visit.
struct ExpertVisitors {
  std::vector<int> rows;
  std::vector<float> weights;
};

// The shared expert comes after the routed ones.
std::vector<ExpertVisitors> VisitorsOf(const Routing& routing, int routed) {
  std::vector<ExpertVisitors> visitors(routed + 1);
  for (int row = 0; row < routing.weights.rows; ++row) {
    for (int i = 0; i < routing.weights.cols; ++i) {
      ExpertVisitors& of_expert =
          visitors.at(i < routing.top_k() ? static_cast<int>(routing.experts.Row(row)[i]) : routed);
      of_expert.rows.push_back(row);
      of_expert.weights.push_back(routing.weights.Row(row)[i]);
    }
  }
  return visitors;
}

}  // namespace

TensorCoreProducts::TensorCoreProducts(Ops& ops, Arithmetic arithmetic, DType dtype)
    : ops_(ops), core_(recipe::TensorCoreOf(arithmetic)), dtype_(dtype) {}

std::unique_ptr<Weight> TensorCoreProducts::CreateWeight(const HostMatrix& source,
                                                         Quantization quantization) const {
  const recipe::WeightFormat format = recipe::TensorCoreFormatFor(source, quantization, dtype_);
  auto weight = std::make_unique<RoundedWeight>(source);
  ops_.HostThreads().ParallelFor(CeilDiv(source.outputs, kTaskOutputs), [&](int task, int) {
    recipe::TensorCoreRowReader reader(source, format, dtype_, weight->order());
    const int end = std::min(source.outputs, (task + 1) * kTaskOutputs);
    for (int output = task * kTaskOutputs; output < end; ++output) {
      reader.Read(output);
      std::uint16_t* const row = weight->Row(output);
      for (int input = 0; input < format.inputs; ++input) row[input] = reader.WeightAt(input);
    }
  });
  return weight;
}

std::int64_t TensorCoreProducts::WeightBytes(const HostMatrix& source) {
  return RoundedWeight::Bytes(source);
}

void TensorCoreProducts::Embed(const Weight& table, std::span<const TokenId> tokens,
                               Matrix out) const {
  CheckEmbedding(table, tokens, out);
  const auto& weight = static_cast<const RoundedWeight&>(table);
  ForEachItem(ops_.HostThreads(), out.rows, out.cols, [&](int row, int) {
    const std::uint16_t* const values = weight.Row(ToIndex(tokens[row]));
    for (int i = 0; i < out.cols; ++i) {
      out.Row(row)[weight.InputAt(i)] = recipe::WidenOperand(dtype_, values[i]);
    }
  });
}

void TensorCoreProducts::Linear(Matrix x, std::span<const Projection> projections) const {
  for (const Projection& projection : projections) Multiply(x, projection);
}

void TensorCoreProducts::Multiply(Matrix x, const Projection& projection) const {
  CheckProduct(x, projection);
  const auto& weight = static_cast<const RoundedWeight&>(*projection.weight);
  const std::ptrdiff_t width = weight.width();
  std::vector<std::uint16_t> rounded(x.rows * width);
  ForEachItem(ops_.HostThreads(), x.rows, x.cols, [&](int row, int) {
    for (int i = 0; i < x.cols; ++i) {
      rounded[row * width + i] = recipe::RoundToOperand(dtype_, x.Row(row)[weight.InputAt(i)]);
    }
  });
  ops_.HostThreads().ParallelFor(CeilDiv(weight.outputs(), kTaskOutputs), [&](int task, int) {
    const int first = task * kTaskOutputs;
    const int count = std::min(kTaskOutputs, weight.outputs() - first);
    std::vector<float> sums(static_cast<std::size_t>(x.rows) * count);
    recipe::TensorCoreProduct(core_, dtype_, {rounded.data(), x.rows, width},
                              {weight.Row(first), count, width}, static_cast<int>(width),
                              sums.data(), count);
    for (int row = 0; row < x.rows; ++row) {
      for (int i = 0; i < count; ++i) {
        float result = sums[row * count + i];
        if (projection.bias != nullptr) result += projection.bias->data.get()[first + i];
        float& out = projection.out.Row(row)[first + i];
        out = projection.accumulate ? out + result : result;
      }
    }
  });
}

// The experts take turns in order of index, so that is the order in which a row adds their results.
void TensorCoreProducts::AddExperts(Matrix x, const Routing& routing, const Experts& experts,
                                    Matrix out) const {
  CheckMixture(x, routing, experts, out);
  const StandardFloatMode float_mode;
  const int routed = Count(experts.routed);
  const std::vector<ExpertVisitors> visitors = VisitorsOf(routing, routed);
  for (int index = 0; index <= routed; ++index) {
    const auto& [rows, weights] = visitors[index];
    if (rows.empty()) continue;
    const Expert& expert = index < routed ? experts.routed[index] : *experts.shared;
    std::vector<Buffer> buffers;
    const auto take = [count = Count(rows), &buffers, this](int cols) {
      buffers.push_back(ops_.Allocate(static_cast<std::size_t>(count) * cols));
      return Matrix{buffers.back().get(), count, cols, cols};
    };
    const auto multiply = [&](Matrix input, const Expert::Part& part, Matrix into) {
      Multiply(input, {part.weight.get(), part.bias ? &*part.bias : nullptr, into});
    };

    const Matrix input = take(x.cols);
    const Matrix activations = take(expert.down.weight->inputs());
    const Matrix gate = activations.Cols(expert.first_activation, expert.up.weight->outputs());
    const Matrix up = take(gate.cols);
    const Matrix results = take(out.cols);
    ops_.GatherRows(x, rows, input);
    if (experts.activation.gated()) multiply(input, expert.gate, gate);
    multiply(input, expert.up, up);
    ops_.Glu(experts.activation, gate, up, gate);
    if (experts.gather) experts.gather(std::array{activations});
    multiply(activations, expert.down, results);
    for (int i = 0; i < results.rows; ++i) {
      float* const sums = out.Row(rows[i]);
      for (int col = 0; col < out.cols; ++col) {
        sums[col] = std::fma(results.Row(i)[col], weights[i], sums[col]);
      }
    }
  }
}

}  // namespace lockstep::cpu
