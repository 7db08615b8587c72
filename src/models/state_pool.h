#pragma once

#include <cstdint>

#include "ops/ops.h"

namespace lockstep {

// How much memory a model's recurrent layers take, whatever their kind.
struct StateSize {
  std::int64_t slot_floats = 0;  // The state of one sequence, in all layers.
  int log_floats = 0;            // What one draft leaves in the log, in all layers.

  bool empty() const { return slot_floats == 0; }
  std::int64_t BytesPerSlot() const { return slot_floats * SizeOf(DType::kFloat32); }
};

// Recurrent state on the device, in numbered slots. It does not know which slots are in use. A slot
// is contiguous, so only those that have been used take up memory.
class StatePool {
 public:
  StatePool(Ops& ops, const StateSize& size, int slots)
      : slots_(slots),
        slot_floats_(size.slot_floats),
        memory_(ops.Allocate(slots * slot_floats_)) {}

  // Returns `count` floats of each slot, from `first` on, with a row for each slot.
  Matrix Columns(std::int64_t first, int count) const {
    return {memory_.get() + first, slots_, count, slot_floats_};
  }

 private:
  int slots_;
  std::int64_t slot_floats_;
  Buffer memory_;
};

}  // namespace lockstep
