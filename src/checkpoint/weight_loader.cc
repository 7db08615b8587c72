#include "checkpoint/weight_loader.h"

#include <algorithm>
#include <cstring>
#include <vector>

namespace lockstep {
namespace {

class Placeholder final : public Weight {
 public:
  Placeholder(int outputs, int inputs) : Weight(outputs, inputs) {}
  std::int64_t bytes() const override { return 0; }
};

std::string MatrixName(const std::string& module) { return module + ".weight"; }

Quantization QuantizationFor(WeightRole role, Quantization asked) {
  if (role == WeightRole::kTable) return Quantization::kNone;
  if (role == WeightRole::kHead && asked == Quantization::kInt4) return Quantization::kInt8;
  return asked;
}

std::vector<float> Widen(std::span<const std::byte> bytes, DType dtype) {
  std::vector<float> values(bytes.size() / SizeOf(dtype));
  if (dtype == DType::kFloat32) {
    std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, &bytes[i * sizeof bits], sizeof bits);
    values[i] = dtype == DType::kFloat16 ? Float16ToFloat(bits) : BFloat16ToFloat(bits);
  }
  return values;
}

}  // namespace

std::unique_ptr<Weight> SizingLoader::LoadMatrix(const std::string& module, int outputs, int inputs,
                                                 WeightRole role) {
  const DType dtype = source_.Claim({MatrixName(module), {outputs, inputs}});
  bytes_ +=
      ops_.WeightBytes({nullptr, dtype, outputs, inputs}, QuantizationFor(role, quantization_));
  return std::make_unique<Placeholder>(outputs, inputs);
}

Vector SizingLoader::LoadVector(const std::string& name, int size) {
  source_.Claim({name, {size}});
  bytes_ += size * std::int64_t{sizeof(float)};
  return {.size = size};
}

void SizingLoader::SkipMatrix(const std::string& module) { source_.Waive(MatrixName(module)); }

std::unique_ptr<Weight> DeviceLoader::LoadMatrix(const std::string& module, int outputs, int inputs,
                                                 WeightRole role) {
  const TensorSpec spec{MatrixName(module), {outputs, inputs}};
  const DType dtype = source_.Claim(spec);
  std::unique_ptr<Weight> weight;
  source_.Read(spec, [&](std::span<const std::byte> bytes) {
    weight = ops_.CreateWeight({bytes.data(), dtype, outputs, inputs},
                               QuantizationFor(role, quantization_));
    Identify(spec, dtype, bytes);
  });
  return weight;
}

Vector DeviceLoader::LoadVector(const std::string& name, int size) {
  const TensorSpec spec{name, {size}};
  const DType dtype = source_.Claim(spec);
  Vector vector{ops_.Allocate(size), size};
  source_.Read(spec, [&](std::span<const std::byte> bytes) {
    ops_.Upload(Widen(bytes, dtype), {vector.data.get(), 1, size, size});
    Identify(spec, dtype, bytes);
  });
  return vector;
}

void DeviceLoader::SkipMatrix(const std::string& module) { source_.Waive(MatrixName(module)); }

void DeviceLoader::Identify(const TensorSpec& spec, DType dtype, std::span<const std::byte> bytes) {
  // Training changes nearly every number of a tensor, so evenly spaced windows are enough.
  constexpr std::size_t kWindows = 64;
  constexpr std::size_t kWindowBytes = 256;
  identity_.Add(spec.name).Add(NameOf(dtype)).Add(std::as_bytes(std::span(spec.shape)));
  const std::size_t step = std::max(kWindowBytes, bytes.size() / kWindows);
  for (std::size_t at = 0; at < bytes.size(); at += step) {
    identity_.Add(bytes.subspan(at, std::min(kWindowBytes, bytes.size() - at)));
  }
}

}  // namespace lockstep
