#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/cuda/kernels/kernel.h"

// Kernels that ask about the card itself.
namespace lockstep::bench {

inline constexpr int kDotLength = 16;

struct alignas(4) Dot {
  std::uint16_t a[kDotLength];
  std::uint16_t b[kDotLength];
  std::uint32_t accumulator;
  bool float16;  // Otherwise the factors are bfloat16s.
};

struct DotResult {
  std::uint32_t mma;
  std::uint32_t wgmma;
  bool has_wgmma;  // Only code for sm_90a has it.
};

// A block of kDotThreads takes one dot product.
inline constexpr int kDotThreads = 128;
struct DotArgs {
  const Dot* dots;
  DotResult* results;
};

// One warp adds 16 to an accumulator, `length` times in a row.
struct ChainArgs {
  int length;
  float* sum;
};

// A thread copies kStreamBytes.
inline constexpr int kStreamBytes = 16;
struct StreamArgs {
  const std::byte* from;
  std::byte* to;
};

extern const cuda::Kernel<DotArgs> kDots;
extern const cuda::Kernel<ChainArgs> kChain;
extern const cuda::Kernel<StreamArgs> kStream;

}  // namespace lockstep::bench
