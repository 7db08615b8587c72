#include "ops/cpu/tensor_core_recurrence.h"

#include <array>
#include <cmath>
#include <span>

namespace lockstep::cpu {
namespace {

// `column` is one of S, whose elements are kLanes apart.
float DotInEightParts(const float* x, const float* column, int key_dim) {
  std::array<float, 8> parts{};
  for (int i = 0; i < key_dim; ++i) {
    float& part = parts[i / 4 % 8];
    part = std::fma(x[i], column[i * kLanes], part);
  }
  for (int half = 4; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) parts[i] += parts[i + half];
  }
  return parts[0];
}

void AdvanceInEightParts(const DeltaRow* rows, int count, int key_dim, int value_dim,
                         const float* from, float* to) {
  for (int j = 0; j < value_dim; ++j) {
    const int offset = j / kLanes * kLanes * key_dim + j % kLanes;
    const float* before = from + offset;
    float* const after = to + offset;
    for (const DeltaRow& row : std::span(rows, count)) {
      const float recalled = DotInEightParts(row.key, before, key_dim);
      const float delta = row.beta * std::fma(-row.alpha, recalled, row.value[j]);
      for (int i = 0; i < key_dim; ++i) {
        after[i * kLanes] = std::fma(row.alpha, before[i * kLanes], row.key[i] * delta);
      }
      if (row.out != nullptr) row.out[j] = DotInEightParts(row.query, after, key_dim);
      before = after;
    }
  }
}

}  // namespace

RecurrenceKernels TensorCoreDeltaKernels(RecurrenceKernels portable) {
  portable.advance = AdvanceInEightParts;
  return portable;
}

}  // namespace lockstep::cpu
