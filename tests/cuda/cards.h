#pragma once

#include "ops/arithmetic.h"

namespace lockstep::test {

// Asks for GPUs that compute `arithmetic`. The emulation provides them while this
// object lives. A real host has them or not.
class Cards {
 public:
  Cards(Arithmetic arithmetic, int wanted);
  ~Cards();
  Cards(const Cards&) = delete;
  Cards& operator=(const Cards&) = delete;

  int count() const { return count_; }  // At most `wanted`.

 private:
  int count_ = 0;
};

}  // namespace lockstep::test
