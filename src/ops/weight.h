#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "ops/dtype.h"

namespace lockstep {

// Integer codes are unsigned. Two 4-bit codes share a byte, the first in its low half.
enum class CodeType { kInt4, kInt8, kE2M1, kE4M3 };

enum class ScaleType { kFloat32, kFloat16, kBFloat16, kE4M3, kE8M0 };

constexpr int SizeOf(ScaleType type) {
  if (type == ScaleType::kFloat32) return 4;
  return type == ScaleType::kFloat16 || type == ScaleType::kBFloat16 ? 2 : 1;
}

// A checkpoint's own quantisation: weight = (code - zero point) * scale * global_scale. Integers
// without zero points have theirs in the middle, at 8 or 128.
struct Encoding {
  CodeType code_type = CodeType::kInt4;
  ScaleType scale_type = ScaleType::kFloat16;
  // The block of the matrix that shares a scale. Blocks at the edges may be cut short.
  int group_inputs = 0;
  int group_outputs = 1;
  bool has_zero_points = false;
  bool has_input_order = false;

  const std::byte* scales = nullptr;          // One for each block, row-major.
  const std::uint8_t* zero_points = nullptr;  // Likewise.
  // A permutation of the inputs: input input_order[i] belongs to group i / group_inputs.
  const std::int32_t* input_order = nullptr;
  float global_scale = 1;

  // Whether a back end takes this for rows of `inputs`. A checkpoint's reader must ask.
  constexpr bool Supports(int inputs) const {
    const bool integers = code_type == CodeType::kInt4 || code_type == CodeType::kInt8;
    if (group_outputs < 1 || (integers ? global_scale != 1 : has_zero_points)) return false;
    const int smallest = code_type == CodeType::kE4M3 ? 32 : 16;
    return group_inputs >= inputs ||
           (group_inputs >= smallest && std::has_single_bit(static_cast<unsigned>(group_inputs)));
  }
};

// A matrix [outputs, inputs] in host memory, row-major, as a checkpoint stores it. Borrowed, and
// not necessarily aligned.
struct HostMatrix {
  const std::byte* data = nullptr;
  DType dtype = DType::kFloat32;
  int outputs = 0;
  int inputs = 0;
  // If set, `data` holds codes, each row starting on a byte, and `dtype` means nothing.
  std::optional<Encoding> encoding;
};

// What becomes of floating-point weights as they are loaded. Encoded ones stay as they are.
enum class Quantization { kNone, kInt8, kInt4, kFp8 };

// A matrix [outputs, inputs] on the device, in whatever layout its back end multiplies fastest.
class Weight {
 public:
  virtual ~Weight() = default;
  Weight(const Weight&) = delete;
  Weight& operator=(const Weight&) = delete;

  int outputs() const { return outputs_; }
  int inputs() const { return inputs_; }
  virtual std::int64_t bytes() const = 0;

 protected:
  Weight(int outputs, int inputs) : outputs_(outputs), inputs_(inputs) {}

 private:
  int outputs_;
  int inputs_;
};

}  // namespace lockstep
