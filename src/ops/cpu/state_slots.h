#pragma once

#include "ops/cpu/pages.h"
#include "ops/delta_net.h"

namespace lockstep::cpu {

// The CPU's recurrent state, as [slot, layer, value head]. A slot is contiguous, so only the slots
// that have been used take up memory. Threads may write different heads or slots at once.
class StateSlots final : public StatePool {
 public:
  StateSlots(const StateShape& shape, int slots);  // Throws std::bad_alloc.

  const StateShape& shape() const { return shape_; }

  // shape().FloatsPerHead() floats, which start on a cache line.
  float* Head(int slot, int layer, int head) const;

  void Poison(int slot) override;

 private:
  StateShape shape_;
  int slots_;
  Pages pages_;
};

}  // namespace lockstep::cpu
