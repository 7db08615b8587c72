#pragma once

// Stands in for src/ops/cuda/kernels/tiles.cuh.

#include <cmath>
#include <cstdint>
#include <cstring>

#include "cuda/emulation/matrices.h"
#include "cuda/emulation/threads.h"
#include "ops/dtype.h"

namespace lockstep::cuda::ptx {

template <int kCount, bool kTransposed = false>
void LoadMatrices(const void* shared_row, std::uint32_t (&out)[kCount],
                  int line = __builtin_LINE()) {
  static_assert(kCount == 1 || kCount == 2 || kCount == 4);
  emulation::LoadMatrices(line, shared_row, kTransposed, out);
}

inline void CopyAsync(void* shared, const void* global, int bytes = 16) {
  if (bytes < 0 || bytes > 16) emulation::Trap("a copy of more than 16 bytes");
  emulation::CopiedBytes copied{};
  if (bytes > 0) {
    emulation::CheckLoad(global, copied.size());
    // The sanitizer checks a copy of a fixed size much faster.
    bytes == 16 ? std::memcpy(&copied, global, 16) : std::memcpy(&copied, global, bytes);
  }
  emulation::StartCopy(shared, copied);
}

inline void CommitCopies() { emulation::CommitCopies(); }

template <int kPending>
void WaitForCopies() {
  emulation::WaitForCopies(kPending);
}

template <DType kType>
std::uint32_t NarrowPair(float low, float high) {
  const auto narrow = [](float x) -> std::uint32_t {
    if (std::isnan(x)) return 0x7FFF;
    return kType == DType::kFloat16 ? FloatToFloat16(x) : FloatToBFloat16(x);
  };
  return narrow(low) | narrow(high) << 16;
}

inline std::uint32_t MultiplyHalfPairs(std::uint32_t a, std::uint32_t b) {
  const auto product = [&](int shift) {
    return Float16ToFloat(static_cast<std::uint16_t>(a >> shift)) *
           Float16ToFloat(static_cast<std::uint16_t>(b >> shift));
  };
  return NarrowPair<DType::kFloat16>(product(0), product(16));
}

}  // namespace lockstep::cuda::ptx
