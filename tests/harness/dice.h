#pragma once

#include <cstdint>
#include <initializer_list>

namespace lockstep::test {

// The finaliser of SplitMix64, as a hash of two values.
constexpr std::uint64_t Mix(std::uint64_t a, std::uint64_t b) {
  std::uint64_t x = a * 0x9E3779B97F4A7C15 + b + 0x632BE59BD9B4E019;
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

// Random choices that one seed repeats on any machine, which <random>'s distributions do not.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : seed_(seed) {}

  std::uint64_t Bits() { return Mix(seed_, ++rolls_); }
  int Between(int low, int high) { return low + static_cast<int>(Bits() % (high - low + 1)); }
  bool OneIn(int odds) { return Between(1, odds) == 1; }

  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Bits() % choices.size()];
  }

 private:
  std::uint64_t seed_;
  std::uint64_t rolls_ = 0;
};

}  // namespace lockstep::test
