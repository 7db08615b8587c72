#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "ops/cpu/kernels/kernels.h"
#include "ops/dtype.h"
#include "ops/math.h"

// The vector type in which kernels are written. `Unit` describes one register of an instruction
// set; kernels_scalar.cc shows what it must offer.
//
// Everything here and in the *_kernels.h files is a template over a Unit, and each Unit is local to
// its source. So the linker can never hand code built for one instruction set to a caller that
// lacks it. For the same reason kernels call no other inline function, not even std::min.
namespace lockstep::cpu {

// A kernel becomes one function, so that its vectors stay in registers.
#define LOCKSTEP_KERNEL [[gnu::flatten]] static

// kLanes floats. Or `kVectors` times as many, for whole loads and stores and what works lane by
// lane.
template <typename Unit, int kVectors = 1>
struct Floats {
  using Float = typename Unit::Float;
  using Halves = typename Unit::Halves;
  static constexpr int kWidth = sizeof(Float) / SizeOf(DType::kFloat32);
  static constexpr int kRegisters = kVectors * kLanes / kWidth;

  Float regs[kRegisters];

  // The vector whose register i is `make(i)`.
  template <typename Make>
  static Floats From(const Make& make) {
    Floats result;
    for (int i = 0; i < kRegisters; ++i) result.regs[i] = make(i);
    return result;
  }

  static Floats Splat(float x) {
    return From([&](int) { return Unit::Splat(x); });
  }

  template <DType kType>
  static Floats Widen(const std::byte* from) {
    constexpr int kBytes = kWidth * SizeOf(kType);
    return From([&](int i) { return WidenRegister<kType>(from + i * kBytes); });
  }

  // Lanes from `count` on are not read, and hold `fill`.
  static Floats Load(const float* from, int count = kLanes, float fill = 0) {
    if (count >= kLanes) return From([&](int i) { return Unit::Load(from + i * kWidth); });
    float padded[kLanes];
    for (int i = 0; i < kLanes; ++i) padded[i] = i < count ? from[i] : fill;
    return From([&](int i) { return Unit::Load(padded + i * kWidth); });
  }

  // Lanes from `count` on are not written.
  void Store(float* to, int count = kLanes) const {
    float padded[kLanes];
    float* whole = count >= kLanes ? to : padded;
    for (int i = 0; i < kRegisters; ++i) Unit::Store(regs[i], whole + i * kWidth);
    if (count < kLanes) std::memcpy(to, padded, count * sizeof(float));
  }

  // Calls `body(offset, lanes)` for each vector of `count` floats; only the last may be short.
  template <typename Body>
  static void ForEach(int count, const Body& body) {
    const int whole = count & -kLanes;
    for (int offset = 0; offset < whole; offset += kLanes) body(offset, kLanes);
    if (whole < count) body(whole, count & (kLanes - 1));
  }

  friend Floats operator+(const Floats& a, const Floats& b) {
    return From([&](int i) { return a.regs[i] + b.regs[i]; });
  }
  friend Floats operator-(const Floats& a, const Floats& b) {
    return From([&](int i) { return a.regs[i] - b.regs[i]; });
  }
  friend Floats operator-(const Floats& a) {
    return From([&](int i) { return -a.regs[i]; });
  }
  friend Floats operator*(const Floats& a, const Floats& b) {
    return From([&](int i) { return a.regs[i] * b.regs[i]; });
  }
  friend Floats operator/(const Floats& a, const Floats& b) {
    return From([&](int i) { return a.regs[i] / b.regs[i]; });
  }
  friend Floats Fma(const Floats& a, const Floats& b, const Floats& c) {
    return Arithmetic::Fma(a, b, c);
  }
  // sum = Fma(a, b, sum), for loops that fill the registers with sums.
  friend void Accumulate(const Floats& a, const Floats& b, Floats& sum) {
    if constexpr (requires { Unit::Accumulate; }) {
      for (int i = 0; i < kRegisters; ++i) Unit::Accumulate(a.regs[i], b.regs[i], sum.regs[i]);
    } else {
      sum = Fma(a, b, sum);
    }
  }
  // Both give `b` if either is a NaN.
  friend Floats Max(const Floats& a, const Floats& b) {
    return From([&](int i) { return a.regs[i] > b.regs[i] ? a.regs[i] : b.regs[i]; });
  }
  friend Floats Min(const Floats& a, const Floats& b) {
    return From([&](int i) { return a.regs[i] < b.regs[i] ? a.regs[i] : b.regs[i]; });
  }
  friend Floats Exp(const Floats& a) {
    // The registers take each step of the series together, since one alone would wait for itself.
    const math::ExpParts<Floats> parts = math::SplitExp<Arithmetic>(a);
    return From([&](int i) {
      return math::JoinExp<Unit>(a.regs[i], {parts.shifted.regs[i], parts.series.regs[i]});
    });
  }

  // Bit i is set if lane i is at least `floor`.
  unsigned AtLeast(float floor) const {
    unsigned mask = 0;
    for (int i = 0; i < kRegisters; ++i) {
      mask |= Unit::AtLeast(regs[i], Unit::Splat(floor)) << i * kWidth;
    }
    return mask;
  }

  float Sum() const {
    return Fold([](float a, float b) { return a + b; });
  }
  float Largest() const {
    return Fold([](float a, float b) { return a > b ? a : b; });
  }

  template <typename Value>
  static Value Read(const void* from) {
    Value value;
    std::memcpy(&value, from, sizeof(value));
    return value;
  }

 private:
  struct Arithmetic {
    using Float = Floats;
    static Floats Splat(float x) { return Floats::Splat(x); }
    static Floats Fma(const Floats& a, const Floats& b, const Floats& c) {
      return From([&](int i) { return Unit::Fma(a.regs[i], b.regs[i], c.regs[i]); });
    }
  };

  // Combines lane i with lane i + 8, then with i + 4, i + 2 and i + 1.
  template <typename Combine>
  float Fold(const Combine& combine) const {
    float lanes[kLanes];
    Store(lanes);
#pragma GCC unroll 4
    for (int half = kLanes / 2; half > 0; half /= 2) {
      for (int i = 0; i < half; ++i) lanes[i] = combine(lanes[i], lanes[i + half]);
    }
    return lanes[0];
  }

  template <DType kType>
  static Float WidenRegister(const std::byte* from) {
    if constexpr (kType == DType::kFloat32) {
      return Unit::Load(reinterpret_cast<const float*>(from));
    } else if constexpr (kType == DType::kFloat16) {
      return Unit::FromFloat16(Read<Halves>(from));
    } else if constexpr (kType == DType::kBFloat16) {
      return Unit::FromBFloat16(Read<Halves>(from));
    } else if constexpr (kType == DType::kFloat8E5M2) {
      return Unit::FromFloat16(Unit::LoadBytes(from) << 8);
    } else {
      // Moved into a float16, whose top exponent bit stays clear, E4M3 is 256 times too small. Only
      // its NaN, all ones, carries into that bit, and so stays a NaN.
      const Halves bytes = Unit::LoadBytes(from);
      const Halves moved = (bytes + (bytes & 0x80)) << 7;
      return Unit::FromFloat16(moved | ((moved + 0x80) & 0x4000)) * 256.0F;
    }
  }
};

}  // namespace lockstep::cpu
