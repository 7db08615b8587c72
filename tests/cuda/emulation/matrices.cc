// The layouts are those of the PTX manual's tables of matrix fragments.

#include "cuda/emulation/matrices.h"

#include <cstring>
#include <numeric>

#include "cuda/emulation/machine.h"
#include "cuda/emulation/threads.h"
#include "ops/tensor_core.h"

namespace lockstep::emulation {
namespace {

using Warp = std::span<void* const, kWarpLanes>;

struct ByteFragments {
  int slices;
  const std::uint32_t* a;
  const std::uint32_t* b;
  int* c;
};

void MultiplyByteFragments(Warp warp) {
  std::int8_t a[16][32] = {};
  std::int8_t b[8][32] = {};
  for (int lane = 0; lane < kWarpLanes; ++lane) {
    const auto& own = *static_cast<const ByteFragments*>(warp[lane]);
    for (int slice = 0; slice < own.slices; ++slice) {
      const int inner = 16 * slice + 4 * (lane % 4);
      std::memcpy(&a[lane / 4][inner], own.a + 2 * slice, 4);
      std::memcpy(&a[lane / 4 + 8][inner], own.a + 2 * slice + 1, 4);
      std::memcpy(&b[lane / 4][inner], own.b + slice, 4);
    }
  }
  for (int lane = 0; lane < kWarpLanes; ++lane) {
    for (int i = 0; i < 4; ++i) {
      const std::int8_t* row = a[lane / 4 + i / 2 * 8];
      const std::int8_t* column = b[lane % 4 * 2 + i % 2];
      static_cast<const ByteFragments*>(warp[lane])->c[i] +=
          std::inner_product(row, row + 32, column, 0);
    }
  }
}

struct FloatFragments {
  DType dtype;
  const std::uint32_t* a;
  const std::uint32_t* b;
  float* c;
};

void MultiplyFloatFragments(Warp warp) {
  const auto of = [&](int lane) { return static_cast<const FloatFragments*>(warp[lane]); };
  std::uint16_t a[16 * 16];
  std::uint16_t b[8 * 16];
  float c[16 * 8];
  for (int lane = 0; lane < kWarpLanes; ++lane) {
    const int at = lane / 4 * 16 + lane % 4 * 2;
    for (int i = 0; i < 2; ++i) {
      std::memcpy(a + at + 8 * i, of(lane)->a + 2 * i, 4);
      std::memcpy(a + at + 8 * i + 8 * 16, of(lane)->a + 2 * i + 1, 4);
      std::memcpy(b + at + 8 * i, of(lane)->b + i, 4);
      std::memcpy(c + 2 * lane + 8 * 8 * i, of(lane)->c + 2 * i, 8);
    }
  }
  recipe::TensorCoreProduct(TheMachine().major < 9 ? recipe::kAmpere : recipe::kHopper,
                            of(0)->dtype, {a, 16, 16}, {b, 8, 16}, 16, c, 8);
  for (int lane = 0; lane < kWarpLanes; ++lane) {
    for (int i = 0; i < 2; ++i) std::memcpy(of(lane)->c + 2 * i, c + 2 * lane + 8 * 8 * i, 8);
  }
}

struct MatrixRow {
  std::uint16_t numbers[8];
  std::span<std::uint32_t> out;
};

template <bool kTransposed>
void DealMatrices(Warp warp) {
  for (int lane = 0; lane < kWarpLanes; ++lane) {
    int first = 0;
    for (std::uint32_t& pair : static_cast<const MatrixRow*>(warp[lane])->out) {
      const auto number = [&](int along) -> std::uint32_t {
        const auto* row = static_cast<MatrixRow*>(warp[first + (kTransposed ? along : lane / 4)]);
        return row->numbers[kTransposed ? lane / 4 : along];
      };
      pair = number(lane % 4 * 2) | number(lane % 4 * 2 + 1) << 16;
      first += 8;
    }
  }
}

}  // namespace

void MultiplyBytes(int line, int slices, const std::uint32_t* a, const std::uint32_t* b, int* c) {
  ByteFragments own{slices, a, b, c};
  MeetWarp(line, MultiplyByteFragments, &own);
}

void MultiplyFloats(int line, DType dtype, const std::uint32_t* a, const std::uint32_t* b,
                    float* c) {
  FloatFragments own{dtype, a, b, c};
  MeetWarp(line, MultiplyFloatFragments, &own);
}

void LoadMatrices(int line, const void* row, bool transposed, std::span<std::uint32_t> out) {
  MatrixRow own{.out = out};
  if (running.lane < 8 * std::ssize(out)) {
    CheckShared(row, sizeof(own.numbers));
    std::memcpy(own.numbers, row, sizeof(own.numbers));
  }
  MeetWarp(line, transposed ? DealMatrices<true> : DealMatrices<false>, &own);
}

}  // namespace lockstep::emulation
