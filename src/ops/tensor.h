#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

namespace lockstep {

// Device memory, owned. Only the back end that made it may follow the pointer.
using Buffer = std::unique_ptr<float, std::function<void(float*)>>;

// A view of float32 activations on the device: a row per token. Only a back end may follow `data`.
struct Matrix {
  float* data = nullptr;
  int rows = 0;
  int cols = 0;
  std::ptrdiff_t stride = 0;  // Floats from one row to the next.

  float* Row(int row) const { return data + row * stride; }
  Matrix Rows(int first, int count) const { return {Row(first), count, cols, stride}; }
  Matrix Cols(int first, int count) const { return {data + first, rows, count, stride}; }
};

// A float32 parameter on the device: a norm's gain, a bias.
struct Vector {
  Buffer data;
  int size = 0;
};

}  // namespace lockstep
