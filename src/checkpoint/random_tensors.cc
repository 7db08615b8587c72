#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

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

class RandomTensors final : public TensorSource {
 public:
  explicit RandomTensors(DType dtype) : dtype_(dtype) {}

  DType Claim(const TensorSpec& /*spec*/) override { return dtype_; }
  void Waive(const std::string& /*name*/) override {}
  void CheckAllClaimed() const override {}
  DType PrevailingDType() const override { return dtype_; }

  void Read(const TensorSpec& spec, const Consumer& consume) override {
    std::mt19937_64 random(Digest().Add(spec.name).value());
    const std::vector<std::byte> pool = DrawPool(spec, random);
    const std::size_t element = SizeOf(dtype_);
    std::size_t size = element;
    for (const std::int64_t extent : spec.shape) size *= extent;

    const auto bytes = std::make_unique_for_overwrite<std::byte[]>(size);
    for (std::size_t at = 0; at < size; at += kRunLength * element) {
      std::memcpy(&bytes[at], &pool[random() % kPoolSize * element],
                  std::min(kRunLength * element, size - at));
    }
    consume({bytes.get(), size});
  }

 private:
  // Uniform with a deviation of 1 / sqrt(width): around one for a norm's gain, else around zero.
  std::vector<std::byte> DrawPool(const TensorSpec& spec, std::mt19937_64& random) const {
    const float centre = spec.shape.size() == 1 && !spec.name.ends_with("bias") ? 1 : 0;
    const float radius = std::sqrt(3.0F / static_cast<float>(spec.shape.back()));
    std::vector<std::byte> pool((kPoolSize + kRunLength) * SizeOf(dtype_));
    for (std::size_t at = 0; at < pool.size(); at += SizeOf(dtype_)) {
      const float uniform = static_cast<float>(random() >> 40) * 0x1p-23F - 1;
      Store(centre + radius * uniform, dtype_, &pool[at]);
    }
    return pool;
  }

  DType dtype_;
};

}  // namespace

std::unique_ptr<TensorSource> CreateRandomTensors(DType dtype) {
  return std::make_unique<RandomTensors>(dtype);
}

}  // namespace lockstep
