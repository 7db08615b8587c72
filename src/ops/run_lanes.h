#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

// Moves runs of consecutive numbers into vectors that have a run in each lane, and back. Rounding a
// run then reduces nothing across lanes, and one division serves them all. Where there are fewer
// runs than lanes, the spare lanes repeat the last.
//
// Everything has internal linkage, so that each instruction set keeps its own copy.
namespace lockstep {
namespace {

// The 16 bytes at each of `address(first)`, `address(first + 4)` and so on.
template <int kBytes, typename Address>
auto LoadQuarters(const Address& address, int first) {
  if constexpr (kBytes == 16) {
    float __attribute__((vector_size(16))) quarter;
    __builtin_memcpy(&quarter, address(first), sizeof quarter);
    return quarter;
  } else {
    const auto low = LoadQuarters<kBytes / 2>(address, first);
    const auto high = LoadQuarters<kBytes / 2>(address, first + kBytes / 8);
    return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
      return __builtin_shufflevector(low, high, kLane...);
    }(std::make_integer_sequence<int, kBytes / 4>());
  }
}

// In each 16 bytes, interleaves two lanes of `a` and two of `b`, from lane `kFrom` on.
template <int kFrom, typename Vector, int... kLane>
Vector Zip(Vector a, Vector b, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(
      a, b, (kLane / 4 * 4 + kFrom + kLane % 4 / 2 + kLane % 2 * sizeof...(kLane))...);
}

// In each 16 bytes, lane i of vector j changes places with lane j of vector i.
template <typename Vector>
void TransposeFours(Vector* v) {
  constexpr auto kLanes = std::make_integer_sequence<int, sizeof(Vector) / 4>();
#pragma GCC unroll 2
  for (int round = 0; round < 2; ++round) {
    const Vector zipped[] = {Zip<0>(v[0], v[2], kLanes), Zip<2>(v[0], v[2], kLanes),
                             Zip<0>(v[1], v[3], kLanes), Zip<2>(v[1], v[3], kLanes)};
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) v[i] = zipped[i];
  }
}

// values[i] gets number i of each run at `x`.
template <int kCount, typename Floats>
void LoadRuns(const float* x, int runs, Floats (&values)[kCount]) {
  for (int i = 0; i < kCount; i += 4) {
    const auto address = [&](int lane) { return x + (lane < runs ? lane : runs - 1) * kCount + i; };
    Floats four[4];
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) four[j] = LoadQuarters<sizeof(Floats)>(address, j);
    TransposeFours(four);
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) values[i + j] = four[j];
  }
}

// Writes each run's four `words`, `stride` bytes after those of the run before. Spoils `words`.
template <typename Vector>
void StoreWords(Vector (&words)[4], int runs, void* out, std::ptrdiff_t stride) {
  TransposeFours(words);
#pragma GCC unroll 16
  for (int lane = 0; lane < static_cast<int>(sizeof(Vector) / 4); ++lane) {
    __builtin_memcpy(static_cast<std::byte*>(out) + (lane < runs ? lane : runs - 1) * stride,
                     reinterpret_cast<const std::byte*>(&words[lane % 4]) + lane / 4 * 16, 16);
  }
}

// Likewise for the low byte of each of a run's codes.
template <int kCount, typename Ints>
void StoreCodes(const Ints (&codes)[kCount], int runs, void* out, std::ptrdiff_t stride) {
  for (int first = 0; first < kCount; first += 16) {
    Ints words[4]{};
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i) words[i / 4] |= (codes[first + i] & 0xFF) << i % 4 * 8;
    StoreWords(words, runs, static_cast<std::byte*>(out) + first, stride);
  }
}

}  // namespace
}  // namespace lockstep
