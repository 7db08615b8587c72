#pragma once

#include <cstddef>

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

}  // namespace lockstep::cuda
