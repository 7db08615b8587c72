#pragma once

#include "ops/cpu/linear/lanes.h"

// Three ways to add, exactly, the products of four codes in each lane and four activations. Each
// has
//
//   kFlip              see Tiling::int8_flip
//   Start(bias, sums)  a lane's first value, which cancels the bias of unsigned codes; sums[i] adds
//                      the activations at index i of each four, for a run in each lane
//   Add, Finish        a step, and the lanes as 32-bit sums
//   kNarrow            whether its lanes are too narrow for a whole run of 8-bit codes
namespace lockstep::cpu {
namespace {

template <typename Cpu>
typename Cpu::Bits Four(const std::int8_t* x) {
  return Splat<typename Cpu::Bits>(Load<std::uint32_t>(x));
}

// With one instruction for it, Cpu::DotBytes.
template <typename Cpu>
struct ByteDot {
  using Bits = typename Cpu::Bits;
  static constexpr bool kSigned = Cpu::kSignedCodes;
  static constexpr std::uint32_t kFlip = kSigned ? 0x80808080 : 0;
  static constexpr bool kNarrow = false;

  static Bits Start(std::uint32_t bias, const Bits* sums) {
    return kSigned ? Bits{} : -bias * (sums[0] + sums[1] + sums[2] + sums[3]);
  }
  static Bits Add(Bits sum, Bits w, const std::int8_t* x) {
    return Cpu::DotBytes(w, Four<Cpu>(x), sum);
  }
  static Bits Finish(Bits sum) { return sum; }
};

// With vpmaddubsw, in 16 bits. Each half of a lane holds 16 products of 4-bit codes, which are at
// most 12 * 127, or the 8 of a quarter that hadamard.h bounds. The bias may wrap around on the way.
template <typename Cpu>
struct WordDot {
  using Bits = typename Cpu::Bits;
  static constexpr bool kSigned = false;
  static constexpr bool kNarrow = true;

  static Bits Start(std::uint32_t bias, const Bits* sums) {
    const Bits low = -bias * (sums[0] + sums[1]);
    const Bits high = -bias * (sums[2] + sums[3]);
    return (low & 0xFFFF) | high << 16;
  }
  static Bits Add(Bits sum, Bits w, const std::int8_t* x) {
    using WordBits = typename Cpu::WordBits;
    return As<Bits>(As<WordBits>(sum) + As<WordBits>(Cpu::MaddBytes(w, Four<Cpu>(x))));
  }
  static Bits Finish(Bits sum) { return Cpu::MaddWords(sum, Splat<Bits>(0x00010001U)); }
};

// For any 8-bit codes, with vpmaddubsw, which the rounding of activations keeps from saturating.
template <typename Cpu>
struct PairDot {
  using Bits = typename Cpu::Bits;
  static constexpr std::uint32_t kFlip = 0;
  static constexpr bool kNarrow = false;

  static Bits Start(std::uint32_t bias, const Bits* sums) {
    return -bias * (sums[0] + sums[1] + sums[2] + sums[3]);
  }
  static Bits Add(Bits sum, Bits w, const std::int8_t* x) {
    return sum + Cpu::MaddWords(Cpu::MaddBytes(w, Four<Cpu>(x)), Splat<Bits>(0x00010001U));
  }
  static Bits Finish(Bits sum) { return sum; }
};

}  // namespace
}  // namespace lockstep::cpu
