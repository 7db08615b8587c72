#pragma once

#include <cstdint>

#include "base/check.h"
#include "base/ids.h"
#include "ops/tensor.h"

namespace lockstep {

// The unused part of the memory for activations. Functions take it by value, so what they carve
// from it is free again when they return, and a small batch stays in a few cache lines.
class Scratch {
 public:
  Scratch(float* data, std::int64_t floats) : next_(data), left_(floats) {}

  // The floats that Take() uses for each row. Every row of float32 starts on a cache line.
  static constexpr std::int64_t Width(int cols) { return RoundUp<std::int64_t>(cols, 16); }

  // A narrower type packs its rows closer, but takes as much room.
  Matrix Take(int rows, int cols, DType dtype = DType::kFloat32) {
    const Matrix taken{next_, rows, cols, Width(cols), dtype};
    left_ -= rows * taken.stride;
    CHECK(left_ >= 0, "scratch memory is {} floats short", -left_);
    next_ += rows * taken.stride;
    return taken;
  }

 private:
  float* next_;
  std::int64_t left_;
};

}  // namespace lockstep
