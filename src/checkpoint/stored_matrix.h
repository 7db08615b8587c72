#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "ops/weight.h"

namespace lockstep {

using MatrixConsumer = std::function<void(const HostMatrix&)>;
using FloatReader = std::function<std::vector<float>()>;

// A matrix that has been found and checked, but not read. Its source must outlive it.
struct StoredMatrix {
  HostMatrix outline;  // All but the pointers.
  // Lends the contents, which take up memory only during the call. Throws ConfigError.
  std::function<void(const MatrixConsumer&)> read;
};

// The matrix whose row i is row rows[i] of `whole`.
StoredMatrix SelectRows(StoredMatrix whole, std::vector<int> rows);

// The bytes of one row of `matrix.data`.
std::size_t RowBytes(const HostMatrix& matrix);

// The extents of an encoded matrix's scales and zero points.
std::size_t ScaleRows(const HostMatrix& matrix);
std::size_t ScaleColumns(const HostMatrix& matrix);

std::vector<float> Widen(std::span<const std::byte> bytes, DType dtype);

}  // namespace lockstep
