#include "ops/cpu/state_slots.h"

#include <algorithm>
#include <cstddef>
#include <limits>

#include "base/check.h"

namespace lockstep::cpu {

StateSlots::StateSlots(const StateShape& shape, int slots)
    : shape_(shape), slots_(slots), pages_(slots * shape.BytesPerSlot()) {
  CHECK(shape.key_heads > 0 && shape.value_heads > 0 && shape.value_heads % shape.key_heads == 0,
        "{} value heads for {} key heads", shape.value_heads, shape.key_heads);
  CHECK(std::min(shape.key_dim, shape.value_dim) > 0 &&
            std::max(shape.key_dim, shape.value_dim) <= StateShape::kMaxHeadDim,
        "a state of {} by {}", shape.key_dim, shape.value_dim);
  CHECK(shape.conv_width > 0 && shape.conv_width <= StateShape::kMaxConvWidth,
        "a convolution over {} rows", shape.conv_width);
}

float* StateSlots::Head(int slot, int layer, int head) const {
  CHECK(slot >= 0 && slot < slots_, "slot {} of {}", slot, slots_);
  const auto index = (std::ptrdiff_t{slot} * shape_.layers + layer) * shape_.value_heads + head;
  return reinterpret_cast<float*>(pages_.data()) + index * shape_.FloatsPerHead();
}

void StateSlots::Poison(int slot) {
  std::fill_n(Head(slot, 0, 0), shape_.BytesPerSlot() / sizeof(float),
              std::numeric_limits<float>::quiet_NaN());
}

}  // namespace lockstep::cpu
