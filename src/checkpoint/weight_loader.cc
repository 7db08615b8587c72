#include "checkpoint/weight_loader.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace lockstep {
namespace {

class Placeholder final : public Weight {
 public:
  Placeholder(int outputs, int inputs) : Weight(outputs, inputs) {}
  std::int64_t bytes() const override { return 0; }
};

Quantization QuantizationFor(WeightRole role, Quantization asked) {
  if (role == WeightRole::kTable || role == WeightRole::kRouter) return Quantization::kNone;
  if (role == WeightRole::kHead && asked == Quantization::kInt4) return Quantization::kInt8;
  return asked;
}

}  // namespace

std::unique_ptr<Weight> WeightLoader::LoadMatrix(const std::string& module, int outputs, int inputs,
                                                 WeightRole role) {
  return Place(source_.ClaimMatrix(module, outputs, inputs, role), role);
}

std::unique_ptr<Weight> WeightLoader::LoadRows(const std::string& module, int outputs, int inputs,
                                               std::vector<int> rows, WeightRole role) {
  return Place(SelectRows(source_.ClaimMatrix(module, outputs, inputs, role), std::move(rows)),
               role);
}

std::vector<Expert> WeightLoader::LoadExperts(const std::string& module, const ExpertsSpec& spec) {
  const double share = static_cast<double>(spec.active) / spec.count;
  const auto place = [&](const StoredExpert::Part& stored) {
    Expert::Part part{PlaceMatrix(stored.matrix, quantization_, share)};
    if (stored.bias) part.bias = PlaceVector(stored.matrix.outline.outputs, stored.bias, share);
    return part;
  };
  std::vector<Expert> experts;
  experts.reserve(spec.count);
  for (int i = 0; i < spec.count; ++i) {
    const StoredExpert stored = source_.ClaimExpert(module, spec, i);
    experts.push_back({place(stored.gate), place(stored.up), place(stored.down)});
  }
  return experts;
}

Vector WeightLoader::LoadVector(const std::string& name, int size, float offset) {
  return PlaceVector(size, source_.ClaimFloats(name, {size}, offset), 1);
}

std::vector<float> WeightLoader::ReadFloats(const std::string& name, const Shape& shape) {
  std::vector<float> values = source_.ClaimFloats(name, shape, 0)();
  Observe(std::as_bytes(std::span(values)));
  return values;
}

std::vector<std::int64_t> WeightLoader::ReadIntegers(const std::string& name, const Shape& shape) {
  std::vector<std::int64_t> values = source_.ReadIntegers(name, shape);
  Observe(std::as_bytes(std::span(values)));
  return values;
}

Vector WeightLoader::MakeVector(std::span<const float> values) {
  return PlaceVector(Count(values), [&] { return std::vector(values.begin(), values.end()); }, 1);
}

std::unique_ptr<Weight> WeightLoader::Place(const StoredMatrix& matrix, WeightRole role) {
  return PlaceMatrix(matrix, QuantizationFor(role, quantization_),
                     role == WeightRole::kTable ? 0 : 1);
}

std::int64_t SizingLoader::bytes_per_token() const { return std::llround(bytes_per_token_); }

std::unique_ptr<Weight> SizingLoader::PlaceMatrix(const StoredMatrix& matrix,
                                                  Quantization quantization, double share) {
  Add(ops_.WeightBytes(matrix.outline, quantization), share);
  return std::make_unique<Placeholder>(matrix.outline.outputs, matrix.outline.inputs);
}

Vector SizingLoader::PlaceVector(int size, const FloatReader& /*read*/, double share) {
  Add(size * std::int64_t{sizeof(float)}, share);
  return {.size = size};
}

void SizingLoader::Add(std::int64_t bytes, double share) {
  // Far beyond any machine. A config alone can ask for more than 64 bits hold.
  constexpr std::int64_t kMaxBytes = std::int64_t{1} << 60;
  bytes_ = std::min(bytes_ + bytes, kMaxBytes);
  bytes_per_token_ += static_cast<double>(bytes) * share;
}

std::unique_ptr<Weight> DeviceLoader::PlaceMatrix(const StoredMatrix& matrix,
                                                  Quantization quantization, double /*share*/) {
  std::unique_ptr<Weight> weight;
  matrix.read([&](const HostMatrix& contents) {
    weight = ops_.CreateWeight(contents, quantization);
    Identify(contents);
  });
  return weight;
}

Vector DeviceLoader::PlaceVector(int size, const FloatReader& read, double /*share*/) {
  const std::vector<float> values = read();
  Vector vector{ops_.Allocate(size), size};
  ops_.Upload(values, {vector.data.get(), 1, size, size});
  Observe(std::as_bytes(std::span(values)));
  return vector;
}

void DeviceLoader::Observe(std::span<const std::byte> bytes) {
  // Training changes nearly every number of a tensor, so evenly spaced windows are enough.
  constexpr std::size_t kWindows = 64;
  constexpr std::size_t kWindowBytes = 256;
  identity_.Add(bytes.size());
  const std::size_t step = std::max(kWindowBytes, bytes.size() / kWindows);
  for (std::size_t at = 0; at < bytes.size(); at += step) {
    identity_.Add(bytes.subspan(at, std::min(kWindowBytes, bytes.size() - at)));
  }
}

void DeviceLoader::Identify(const HostMatrix& matrix) {
  identity_.Add(NameOf(matrix.dtype)).Add(matrix.inputs);
  Observe({matrix.data, matrix.outputs * RowBytes(matrix)});
  if (!matrix.encoding) return;
  const Encoding& encoding = *matrix.encoding;
  const std::size_t blocks = ScaleRows(matrix) * ScaleColumns(matrix);
  identity_.Add(ToIndex(encoding.code_type)).Add(ToIndex(encoding.scale_type));
  identity_.Add(std::bit_cast<std::uint32_t>(encoding.global_scale));
  Observe({encoding.scales, blocks * SizeOf(encoding.scale_type)});
  if (encoding.has_zero_points) Observe(std::as_bytes(std::span(encoding.zero_points, blocks)));
  if (encoding.has_input_order) {
    Observe(std::as_bytes(std::span(encoding.input_order, matrix.inputs)));
  }
}

}  // namespace lockstep
