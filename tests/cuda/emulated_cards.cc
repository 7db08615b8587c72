#include "cuda/cards.h"
#include "cuda/emulation/machine.h"

namespace lockstep::test {

Cards::Cards(Arithmetic arithmetic, int wanted) : count_(wanted) {
  emulation::TheMachine() = {.gpus = wanted, .major = arithmetic == Arithmetic::kHopper ? 9 : 8};
}

Cards::~Cards() { emulation::TheMachine() = {}; }

}  // namespace lockstep::test
