#include <algorithm>
#include <optional>
#include <string>

#include "cuda/cards.h"
#include "ops/cuda/cuda_ops.h"

namespace lockstep::test {

Cards::Cards(Arithmetic arithmetic, int wanted) {
  static const Arithmetic kOwn =
      cuda::CreateCudaOps({.arithmetic = std::nullopt, .self_check = false})->arithmetic();
  if (arithmetic != kOwn && arithmetic != Arithmetic::kPortable) return;
  std::string cause;
  count_ = std::min(cuda::CountGpus(cause), wanted);
}

// NOLINTNEXTLINE(modernize-use-equals-default): it is not trivial, since the emulation has another.
Cards::~Cards() {}

}  // namespace lockstep::test
