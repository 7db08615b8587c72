#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <utility>

#include <fmt/core.h>

#include "checkpoint/digest.h"
#include "checkpoint/tensor_source.h"

namespace lockstep {
namespace {

// A tensor is made of short runs copied from random places in a pool of random numbers, which is
// many times faster than drawing each number.
constexpr std::size_t kPoolSize = 4096;
constexpr std::size_t kRunLength = 32;

void Store(float value, DType dtype, std::byte* out) {
  if (dtype == DType::kFloat32) {
    std::memcpy(out, &value, sizeof value);
    return;
  }
  const auto bits = dtype == DType::kFloat16 ? FloatToFloat16(value) : FloatToBFloat16(value);
  std::memcpy(out, &bits, sizeof bits);
}

// Uniform with a deviation of 1 / sqrt(width).
std::unique_ptr<std::byte[]> DrawFloats(const std::string& name, DType dtype, std::size_t count,
                                        std::int64_t width, float centre) {
  std::mt19937_64 random(Digest().Add(name).value());
  const std::size_t element = SizeOf(dtype);
  const float radius = std::sqrt(3.0F / static_cast<float>(width));
  std::vector<std::byte> pool((kPoolSize + kRunLength) * element);
  for (std::size_t at = 0; at < pool.size(); at += element) {
    const float uniform = static_cast<float>(random() >> 40) * 0x1p-23F - 1;
    Store(centre + radius * uniform, dtype, &pool[at]);
  }
  const std::size_t size = count * element;
  auto bytes = std::make_unique_for_overwrite<std::byte[]>(size);
  for (std::size_t at = 0; at < size; at += kRunLength * element) {
    std::memcpy(&bytes[at], &pool[random() % kPoolSize * element],
                std::min(kRunLength * element, size - at));
  }
  return bytes;
}

std::size_t CountOf(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies());
}

class RandomTensors final : public TensorSource {
 public:
  RandomTensors(DType dtype, QuantizationConfig quantization)
      : dtype_(dtype), quantization_(std::move(quantization)) {}

  bool Has(const std::string& /*prefix*/) const override { return false; }

  StoredMatrix ClaimMatrix(const std::string& module, int outputs, int inputs,
                           WeightRole /*role*/) override {
    return {{nullptr, dtype_, outputs, inputs}, [=, this](const MatrixConsumer& consume) {
              const auto data = DrawFloats(module, dtype_, CountOf({outputs, inputs}), inputs, 0);
              consume({data.get(), dtype_, outputs, inputs});
            }};
  }

  StoredExpert ClaimExpert(const std::string& module, const ExpertsSpec& spec, int index) override {
    const auto part = [&](const char* name, int outputs, int inputs) {
      const std::string at = fmt::format("{}.{}.{}", module, index, name);
      return StoredExpert::Part{ClaimMatrix(at, outputs, inputs, WeightRole::kLayer),
                                spec.has_bias ? ClaimFloats(at + ".bias", {outputs}) : nullptr};
    };
    return {part("gate_proj", spec.width, spec.hidden), part("up_proj", spec.width, spec.hidden),
            part("down_proj", spec.hidden, spec.width)};
  }

  FloatReader ClaimFloats(const std::string& name, const Shape& shape) override {
    return [=, this] {
      const float centre = shape.size() == 1 && name.ends_with("weight") ? 1 : 0;  // A norm's gain.
      const std::size_t count = CountOf(shape);
      const auto data = DrawFloats(name, dtype_, count, shape.empty() ? 1 : shape.back(), centre);
      return Widen({data.get(), count * SizeOf(dtype_)}, dtype_);
    };
  }

  std::vector<std::int64_t> ReadIntegers(const std::string& /*name*/, const Shape& shape) override {
    return std::vector<std::int64_t>(CountOf(shape));
  }

  void Waive(const std::string& /*prefix*/) override {}
  void CheckAllClaimed() const override {}
  DType PrevailingDType() const override { return dtype_; }

 private:
  DType dtype_;
  QuantizationConfig quantization_;
};

}  // namespace

std::unique_ptr<TensorSource> CreateRandomTensors(DType dtype, QuantizationConfig quantization) {
  return std::make_unique<RandomTensors>(dtype, std::move(quantization));
}

}  // namespace lockstep
