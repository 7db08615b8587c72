#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "ops/dtype.h"

namespace lockstep {

// Device memory, owned. Only the back end that made it may follow the pointer.
using Buffer = std::unique_ptr<float, std::function<void(float*)>>;

// A view of activations on the device: a row per token. Only a back end may follow `data`.
struct Matrix {
  void* data = nullptr;
  int rows = 0;
  int cols = 0;
  std::ptrdiff_t stride = 0;      // Elements from one row to the next.
  DType dtype = DType::kFloat32;  // Only an operand may have another (Ops::operand_type).

  void* At(int row, int col) const {
    return static_cast<std::byte*>(data) + (row * stride + col) * SizeOf(dtype);
  }
  // Only for float32.
  float* Row(int row) const { return static_cast<float*>(data) + row * stride; }
  Matrix Rows(int first, int count) const { return {At(first, 0), count, cols, stride, dtype}; }
  Matrix Cols(int first, int count) const { return {At(0, first), rows, count, stride, dtype}; }
  // `n` divides the number of rows.
  Matrix EveryNthRow(int first, int n) const {
    return {At(first, 0), rows / n, cols, stride * n, dtype};
  }
};

// A float32 parameter on the device: a norm's gain, a bias.
struct Vector {
  Buffer data;
  int size = 0;
};

}  // namespace lockstep
