#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/dtype.h"

// What kernels and the code that launches them agree on. The headers of this folder are read by
// both, and so hold only plain data and constexpr functions.
namespace lockstep::cuda {

inline constexpr int kWarp = 32;

// A kernel's one parameter points to its arguments in device memory, so that a graph can replay it
// with new ones. Its grid may be larger than they call for: spare blocks must end at once.
template <typename Args>
struct Kernel {
  const char* name;
  void (*entry)(const Args*);
  int shared_bytes = 0;
};

// Rows of floats on the device. Nothing is known of their alignment.
struct View {
  float* data = nullptr;
  std::ptrdiff_t stride = 0;

  constexpr float* Row(int row) const { return data + row * stride; }
};

// Rows of float32, float16 or bfloat16, aligned only as one element is.
struct TypedView {
  void* data = nullptr;
  std::ptrdiff_t stride = 0;  // In elements.
  DType dtype = DType::kFloat32;

  template <typename Element>
  constexpr Element* Row(int row) const {
    return static_cast<Element*>(data) + row * stride;
  }

  constexpr float Load(int row, int col) const {
    if (dtype == DType::kFloat32) return Row<float>(row)[col];
    const std::uint16_t bits = Row<std::uint16_t>(row)[col];
    return dtype == DType::kFloat16 ? Float16ToFloat(bits) : BFloat16ToFloat(bits);
  }

  // Rounds as a product rounds its input.
  constexpr void Store(int row, int col, float value) const {
    if (dtype == DType::kFloat32) {
      Row<float>(row)[col] = value;
    } else {
      Row<std::uint16_t>(row)[col] =
          dtype == DType::kFloat16 ? FloatToFloat16(value) : FloatToBFloat16(value);
    }
  }
};

}  // namespace lockstep::cuda
