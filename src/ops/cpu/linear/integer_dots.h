#pragma once

#include "ops/cpu/linear/lanes.h"

// Three ways to add, exactly, the products of four codes in each lane and four activations. Each
// has
//
//   kFlip              see Tiling::int8_flip
//   kTerms             steps for four codes; a second one takes Shift(codes)
//   Arrange            lays out a run of activations, kBlock bytes for each term
//   Start(bias, sums)  a lane's first value, which cancels the bias of unsigned codes; sums[i] adds
//                      the activations in place i of each four
//   Add, Finish        a step, and the lanes as 32-bit sums
namespace lockstep::cpu {
namespace {

template <typename Cpu>
struct PlainActivations {
  using Bits = typename Cpu::Bits;
  static constexpr int kTerms = 1;

  template <int kCount>
  static void Arrange(const std::int32_t* __restrict codes, std::int8_t* __restrict out) {
    for (int i = 0; i < kCount; ++i) out[i] = static_cast<std::int8_t>(codes[i]);
  }

  static Bits Four(const std::int8_t* x) { return Splat<Bits>(Load<std::uint32_t>(x)); }
};

// With one instruction for it, Cpu::DotBytes.
template <typename Cpu>
struct ByteDot : PlainActivations<Cpu> {
  using Bits = typename Cpu::Bits;
  static constexpr bool kSigned = Cpu::kSignedCodes;
  static constexpr std::uint32_t kFlip = kSigned ? 0x80808080 : 0;

  static std::uint32_t Start(int bias, const std::int32_t* sums) {
    return kSigned ? 0 : -bias * (sums[0] + sums[1] + sums[2] + sums[3]);
  }
  static Bits Add(Bits sum, Bits w, const std::int8_t* x) {
    return Cpu::DotBytes(w, ByteDot::Four(x), sum);
  }
  static Bits Finish(Bits sum) { return sum; }
};

// For 4-bit codes, with vpmaddubsw. Each half of a lane adds up to 16 products of at most 12 * 127,
// which fits; the bias may wrap around on the way.
template <typename Cpu>
struct NibbleDot : PlainActivations<Cpu> {
  using Bits = typename Cpu::Bits;
  static constexpr bool kSigned = false;

  static std::uint32_t Start(int bias, const std::int32_t* sums) {
    const std::uint32_t low = -bias * (sums[0] + sums[1]);
    const std::uint32_t high = -bias * (sums[2] + sums[3]);
    return (low & 0xFFFF) | high << 16;
  }
  static Bits Add(Bits sum, Bits w, const std::int8_t* x) {
    using WordBits = typename Cpu::WordBits;
    return As<Bits>(As<WordBits>(sum) + As<WordBits>(Cpu::MaddBytes(w, NibbleDot::Four(x))));
  }
  static Bits Finish(Bits sum) { return Cpu::MaddWords(sum, Splat<Bits>(0x00010001U)); }
};

// For 8-bit codes, with vpmaddwd, since vpmaddubsw would saturate. Two codes make the word
// w = low + 256 * high, with `low` unsigned and `high` signed, and then
//
//   low * a + high * b = w * a + (w >> 8) * (b - 256 * a),
//
// whose factors all fit in words. So the codes need no unpacking beyond one shift.
template <typename Cpu>
struct WordDot {
  using Bits = typename Cpu::Bits;
  static constexpr std::uint32_t kFlip = 0x80008000;
  static constexpr int kTerms = 2;

  template <int kCount>
  static void Arrange(const std::int32_t* __restrict codes, std::int8_t* __restrict out) {
    using Words = typename Lanes<16>::Words;
    std::int8_t bytes[kCount];
    PlainActivations<Cpu>::template Arrange<kCount>(codes, bytes);
    for (int i = 0; i < kCount; i += 16) {
      const auto both = Load<Words>(bytes + i);
      Store(both << 8 >> 8, out + i);
      Store((both >> 8) - (both << 8), out + kBlock + i);
    }
  }

  static std::uint32_t Start(int bias, const std::int32_t* sums) {
    return -bias * (sums[0] + sums[2]);
  }
  static Bits Shift(Bits w) { return As<Bits>(As<typename Cpu::Words>(w) >> 8); }
  static Bits Add(Bits sum, Bits w, const std::int8_t* x) {
    return sum + Cpu::MaddWords(w, PlainActivations<Cpu>::Four(x));
  }
  static Bits Finish(Bits sum) { return sum; }
};

}  // namespace
}  // namespace lockstep::cpu
