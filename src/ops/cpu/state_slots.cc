#include "ops/cpu/state_slots.h"

#include <algorithm>
#include <cstddef>
#include <limits>

#include "base/check.h"
#include "ops/shapes.h"

namespace lockstep::cpu {

StateSlots::StateSlots(const StateShape& shape, int slots)
    : shape_(shape), slots_(slots), pages_(slots * shape.BytesPerSlot()) {
  CheckStates(shape);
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
