#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <span>

namespace lockstep {

// The transpose of `from`, a row-major matrix of `rows` rows whose elements have kSize bytes.
template <std::size_t kSize>
std::unique_ptr<std::byte[]> Transpose(std::span<const std::byte> from, std::size_t rows) {
  // Few enough rows to stay in the cache even when their length is a power of two.
  constexpr std::size_t kBand = 8;
  constexpr std::size_t kStrip = 64;
  const std::size_t columns = from.size() / kSize / rows;
  auto to = std::make_unique_for_overwrite<std::byte[]>(from.size());
  std::byte* out = to.get();
  for (std::size_t left = 0; left < columns; left += kStrip) {
    const std::size_t right = std::min(columns, left + kStrip);
    for (std::size_t top = 0; top < rows; top += kBand) {
      const std::size_t bottom = std::min(rows, top + kBand);
      for (std::size_t column = left; column < right; ++column) {
        for (std::size_t row = top; row < bottom; ++row) {
          std::memcpy(out + (column * rows + row) * kSize,
                      from.data() + (row * columns + column) * kSize, kSize);
        }
      }
    }
  }
  return to;
}

inline std::unique_ptr<std::byte[]> Transpose(std::span<const std::byte> from, std::size_t rows,
                                              int element_size) {
  return element_size == 2 ? Transpose<2>(from, rows) : Transpose<4>(from, rows);
}

}  // namespace lockstep
