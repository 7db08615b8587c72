#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "ops/weight.h"

namespace lockstep {

// A group that takes in a whole row or column, however long.
inline constexpr int kWholeGroup = 1 << 30;

inline constexpr Encoding kNvfp4{CodeType::kE2M1, ScaleType::kE4M3, 16};
inline constexpr Encoding kMxfp4{CodeType::kE2M1, ScaleType::kE8M0, 32};

constexpr CodeType IntegerCodes(int bits) { return bits == 4 ? CodeType::kInt4 : CodeType::kInt8; }

// For a type of 16 or 32 bits.
constexpr ScaleType ScaleTypeOf(DType dtype) {
  if (dtype == DType::kFloat32) return ScaleType::kFloat32;
  return dtype == DType::kFloat16 ? ScaleType::kFloat16 : ScaleType::kBFloat16;
}

using MatrixConsumer = std::function<void(const HostMatrix&)>;
using FloatReader = std::function<std::vector<float>()>;

// A matrix that has been found and checked, but not read. Its source must outlive it.
struct StoredMatrix {
  HostMatrix outline;  // All but the pointers.
  // Lends the contents, which take up memory only during the call. Throws ConfigError.
  std::function<void(const MatrixConsumer&)> read;
  // Unless empty, the matrix is only these rows of what `read` lends. Selections thus add up before
  // anything is read, and the other rows of a mapped file need not be.
  std::vector<int> rows;
};

// The matrix whose row i is row rows[i] of `whole`.
StoredMatrix SelectRows(StoredMatrix whole, std::vector<int> rows);

// Splits a matrix of float32 into two of bfloat16, whose sum keeps 16 bits of each significand.
std::vector<StoredMatrix> BFloat16Terms(const StoredMatrix& matrix);

// Lends the matrix whose row i is row rows[i] of `stored`, or all of that if `rows` is empty.
void LendRows(const HostMatrix& stored, std::span<const int> rows, const MatrixConsumer& consume);

// The bytes of one row of `matrix.data`.
std::size_t RowBytes(const HostMatrix& matrix);

// The extents of an encoded matrix's scales and zero points.
std::size_t ScaleRows(const HostMatrix& matrix);
std::size_t ScaleColumns(const HostMatrix& matrix);

std::vector<float> Widen(std::span<const std::byte> bytes, DType dtype);

}  // namespace lockstep
