#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/cpu/linear/kernels.h"

// What the kernels share. They are written with the compiler's vector types, over a struct `Cpu`
// that adds what those cannot say:
//
//   kVectors            vectors across a tile
//   kFloatRows          rows whose sums fit in the registers, with float weights
//   kIntegerRows        the same with integers
//   Fma(a, b, c)        a * b + c, rounded once
//   FromFloat16(halves) widens exactly
//   LoadInt8(p)         a signed byte for each lane
//   LoadUint16(p)       an unsigned word for each lane
//   Lookup(table, i)    table[i] for each byte, from 16 entries
//
// Everything has internal linkage, so that each instruction set keeps its own copy.
namespace lockstep::cpu {
namespace {

// Loops over rows and vectors must vanish for their arrays to live in registers.
#define LOCKSTEP_UNROLLED _Pragma("GCC unroll 16")

// A kernel is one function. With these two passes on, GCC keeps some of its sums on the stack.
#if defined(__clang__)
#define LOCKSTEP_KERNEL [[gnu::flatten]]
#else
#define LOCKSTEP_KERNEL [[gnu::flatten, gnu::optimize("no-tree-ter", "no-tree-coalesce-vars")]]
#endif

template <int kSize>
struct Lanes {
  static constexpr int kBytes = kSize;
  static constexpr int kLanes = kSize / 4;
  // NOLINTBEGIN(modernize-use-using): GCC drops a dependent attribute from an alias.
  typedef float Floats __attribute__((vector_size(kSize)));
  typedef std::int32_t Ints __attribute__((vector_size(kSize)));
  typedef std::uint32_t Bits __attribute__((vector_size(kSize)));
  typedef std::int16_t Words __attribute__((vector_size(kSize)));
  typedef std::uint16_t WordBits __attribute__((vector_size(kSize)));
  typedef std::int16_t Halves __attribute__((vector_size(kSize / 2)));
  // NOLINTEND(modernize-use-using)

  static Bits UpperHalves(Bits x) { return x & 0xFFFF0000; }
};

template <typename To, typename From>
To As(From from) {
  return __builtin_bit_cast(To, from);
}

template <typename T>
T Load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <typename T>
void Store(T value, void* to) {
  __builtin_memcpy(to, &value, sizeof value);
}

// Subtracting zero changes no value, so the compiler makes this a plain broadcast.
template <typename Vector, typename Scalar>
Vector Splat(Scalar value) {
  return value - Vector{};
}

// Has `vector` computed here, in a register. Left alone, GCC regroups an unrolled loop's additions
// until its sums no longer fit in the registers.
template <typename Vector>
void Pin([[maybe_unused]] Vector vector) {
#if defined(__aarch64__)
  asm volatile("" : : "w"(vector));
#else
  if constexpr (sizeof vector <= __BIGGEST_ALIGNMENT__) asm volatile("" : : "v"(vector));
#endif
}

inline int Smaller(int a, int b) { return a < b ? a : b; }

inline constexpr int kLine = 64;  // Of the cache.

template <int kBytes>
void Prefetch(const std::byte* from) {
  LOCKSTEP_UNROLLED for (int line = 0; line < kBytes; line += kLine)
      __builtin_prefetch(from + line);
}

// A group's scales for the outputs of a tile, before Layout::scale_factor.
template <typename Cpu>
[[gnu::always_inline]] inline void LoadScales(ScaleType type, const std::byte* header,
                                              typename Cpu::Floats (&scales)[Cpu::kVectors]) {
  using Floats = typename Cpu::Floats;
  using Ints = typename Cpu::Ints;
  const auto fill = [&](int size, auto decode) {
    LOCKSTEP_UNROLLED for (int v = 0; v < Cpu::kVectors; ++v) {
      scales[v] = As<Floats>(decode(header + v * Cpu::kLanes * size));
    }
  };
  if (type == ScaleType::kFloat16) [[likely]] {
    fill(2, [](const std::byte* p) { return Cpu::FromFloat16(Load<typename Cpu::Halves>(p)); });
  } else if (type == ScaleType::kFloat32) {
    fill(4, [](const std::byte* p) { return Load<Floats>(p); });
  } else if (type == ScaleType::kE8M0) {
    fill(1, [](const std::byte* p) {
      const Ints power = (Cpu::LoadInt8(p) & 0xFF) << 23;
      const auto smallest = Splat<Ints>(1 << 22);
      return power > smallest ? power : smallest;
    });
  } else if (type == ScaleType::kE4M3) {
    fill(1, [](const std::byte* p) {
      const Ints code = Cpu::LoadInt8(p);
      const Floats value = As<Floats>(As<typename Cpu::Bits>(code) << 20 & 0x87F00000) * 0x1p120F;
      return As<Ints>(value) | ((code & 0x7F) == 0x7F);
    });
  } else {
    fill(2, [](const std::byte* p) { return Cpu::LoadUint16(p) << 16; });
  }
}

// A vector for each row of a panel and each part of a tile.
template <typename Cpu, int kRows, typename Body>
[[gnu::always_inline]] inline void ForEachSum(Body body) {
  LOCKSTEP_UNROLLED for (int r = 0; r < kRows; ++r) {
    LOCKSTEP_UNROLLED for (int v = 0; v < Cpu::kVectors; ++v) body(r, v);
  }
}

// The sums of one span, for all the tiles of a sweep.
template <typename Cpu, int kRows>
class SpanSums {
  using Floats = typename Cpu::Floats;

 public:
  explicit SpanSums(const Sweep& sweep) : sweep_(sweep), end_(sums_ + sweep.tiles) {
    for (int tile = 0; tile < sweep.tiles; ++tile) {
      ForEachSum<Cpu, kRows>([&](int r, int v) {
        sums_[tile][r][v] = Floats{};
        asm volatile("" : "+m"(sums_[tile][r][v]));  // Or GCC calls memset, which takes longer.
      });
    }
  }

  // Calls `body(tile, what to prefetch, its sums)` for a kernel that is `offset` bytes into each.
  template <typename Body>
  void ForEachTile(std::ptrdiff_t offset, const Body& body) {
    const std::byte* tile = sweep_.tile;
    const std::byte* ahead = sweep_.ahead + offset * sweep_.pace / std::size_t{kFullPace};
    for (auto* sums = sums_; sums != end_; ++sums) {
      asm("" : "+r"(sums));  // Or GCC unrolls this loop.
      body(tile, ahead, *sums);
      tile += sweep_.stride;
      ahead += sweep_.ahead_stride;
    }
  }

  // `first` is the span's first input.
  void AddToTotals(int first) const {
#pragma GCC unroll 1
    for (int tile = 0; tile < sweep_.tiles; ++tile) {
      float* const totals = sweep_.sums[tile];
      ForEachSum<Cpu, kRows>([&](int r, int v) {
        float* total = totals + (r * Cpu::kVectors + v) * Cpu::kLanes;
        Store((first == 0 ? Floats{} : Load<Floats>(total)) + sums_[tile][r][v], total);
      });
    }
  }

 private:
  const Sweep& sweep_;
  Floats sums_[kMaxPassTiles][kRows][Cpu::kVectors];
  const Floats (*end_)[kRows][Cpu::kVectors];
};

// The entry for `Method`, which has kMaxRows, kRunBytes, kPieceBytes, kPrepare and Multiply<rows>.
template <typename Method, int kRows = Method::kMaxRows>
Kernel KernelOf() {
  static_assert(kRows <= kMaxPanelRows);
  if constexpr (kRows == 0) {
    return {Method::kMaxRows, Method::kRunBytes, Method::kPieceBytes, Method::kPrepare, {}};
  } else {
    Kernel kernel = KernelOf<Method, kRows - 1>();
    kernel.multiply[kRows - 1] = Method::template Multiply<kRows>;
    return kernel;
  }
}

}  // namespace
}  // namespace lockstep::cpu
