#include "checkpoint/random_matrix.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <numbers>
#include <numeric>
#include <random>
#include <utility>

#include "checkpoint/digest.h"

namespace lockstep {
namespace {

using Bytes = std::unique_ptr<std::byte[]>;

// Gives the bits of a number in the low end of a word.
std::uint32_t Narrow(float value, ScaleType type) {
  switch (type) {
    case ScaleType::kFloat16:
      return FloatToFloat16(value);
    case ScaleType::kBFloat16:
      return FloatToBFloat16(value);
    case ScaleType::kE4M3:
      return FloatToFloat8<DType::kFloat8E4M3>(value);
    case ScaleType::kE8M0:
      return std::bit_cast<std::uint32_t>(value * std::numbers::sqrt2_v<float>) >> 23;
    case ScaleType::kFloat32:
      break;
  }
  return std::bit_cast<std::uint32_t>(value);
}

class Dice {
 public:
  explicit Dice(const std::string& name) : random_(Digest().Add(name).value()) {}

  std::uint32_t Below(std::uint32_t limit) { return (random_() >> 32) * limit >> 32; }

  // `count` elements of `size` bytes, which are the low ends of what `draw` returns. They are short
  // runs from random places in a pool, which is many times faster than drawing each.
  template <typename Draw>
  Bytes Fill(std::size_t count, std::size_t size, Draw draw) {
    constexpr std::size_t kRunBytes = 64;
    const std::size_t places = std::min<std::size_t>(count, 4096);
    std::vector<std::byte> pool(places * size + kRunBytes);
    for (std::size_t at = 0; at < pool.size(); at += size) {
      const std::uint32_t bits = draw();
      std::memcpy(&pool[at], &bits, size);
    }
    Bytes bytes = std::make_unique_for_overwrite<std::byte[]>(count * size + kRunBytes);
    for (std::size_t at = 0; at < count * size; at += kRunBytes) {
      std::memcpy(&bytes[at], &pool[Below(places) * size], kRunBytes);
    }
    return bytes;
  }

  Bytes Uniform(std::size_t count, ScaleType type, float centre, float radius) {
    return Fill(count, SizeOf(type), [&] {
      return Narrow(centre + radius * (static_cast<float>(Below(1 << 24)) * 0x1p-23F - 1), type);
    });
  }

 private:
  std::mt19937_64 random_;
};

struct Codes {
  Bytes bytes;
  float deviation = 1;  // Of their values, whose mean is zero.
};

Codes DrawCodes(Dice& dice, CodeType type, std::size_t bytes) {
  const auto two_integers = [&] {
    const std::uint32_t pair = dice.Below(15 * 15);
    return (pair % 15 + 1) | (pair / 15 + 1) << 4;
  };
  switch (type) {
    case CodeType::kInt4:
      return {dice.Fill(bytes, 1, two_integers), 4.32F};
    case CodeType::kInt8:
      return {dice.Fill(bytes, 1, [&] { return dice.Below(255) + 1; }), 73.6F};
    case CodeType::kE2M1:
      return {dice.Fill(bytes, 1, [&] { return dice.Below(256); }), 2.93F};
    case CodeType::kE4M3:
      break;
  }
  return {dice.Uniform(bytes, ScaleType::kE4M3, 0, 448), 259};
}

std::vector<std::int32_t> DrawOrder(Dice& dice, int inputs) {
  std::vector<std::int32_t> order(inputs);
  std::iota(order.begin(), order.end(), 0);
  for (int i = 1; i < inputs; ++i) std::swap(order[i], order[dice.Below(i + 1)]);
  return order;
}

void LendFloats(Dice& dice, HostMatrix matrix, const MatrixConsumer& consume) {
  const Bytes data =
      dice.Uniform(std::size_t{1} * matrix.outputs * matrix.inputs, ScaleTypeOf(matrix.dtype), 0,
                   std::sqrt(3.0F / static_cast<float>(matrix.inputs)));
  matrix.data = data.get();
  consume(matrix);
}

void LendEncoded(Dice& dice, HostMatrix matrix, const MatrixConsumer& consume) {
  Encoding& encoding = *matrix.encoding;
  const Codes codes = DrawCodes(dice, encoding.code_type, matrix.outputs * RowBytes(matrix));
  float scale = 1 / (codes.deviation * std::sqrt(static_cast<float>(matrix.inputs)));
  if (encoding.scale_type == ScaleType::kE4M3) encoding.global_scale = std::exchange(scale, 1);
  const std::size_t blocks = ScaleRows(matrix) * ScaleColumns(matrix);
  const Bytes scales = dice.Uniform(blocks, encoding.scale_type, scale, scale / 4);
  const std::uint32_t middle = encoding.code_type == CodeType::kInt4 ? 8 : 128;
  const Bytes zero_points = dice.Fill(encoding.has_zero_points ? blocks : 0, 1,
                                      [&] { return middle - 1 + dice.Below(3); });
  const auto order = DrawOrder(dice, encoding.has_input_order ? matrix.inputs : 0);
  matrix.data = codes.bytes.get();
  encoding.scales = scales.get();
  encoding.zero_points = reinterpret_cast<const std::uint8_t*>(zero_points.get());
  encoding.input_order = order.data();
  consume(matrix);
}

}  // namespace

StoredMatrix RandomMatrix(const std::string& name, const HostMatrix& outline) {
  return {outline, [=](const MatrixConsumer& consume) {
            Dice dice(name);
            (outline.encoding ? LendEncoded : LendFloats)(dice, outline, consume);
          }};
}

std::vector<float> RandomFloats(const std::string& name, DType dtype, std::size_t count,
                                float centre, float radius) {
  const Bytes bytes = Dice(name).Uniform(count, ScaleTypeOf(dtype), centre, radius);
  return Widen({bytes.get(), count * SizeOf(dtype)}, dtype);
}

}  // namespace lockstep
