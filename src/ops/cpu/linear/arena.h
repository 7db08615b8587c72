#pragma once

#include <cstddef>
#include <memory>

#include "ops/cpu/pages.h"

namespace lockstep::cpu {

// Lays weights end to end, so that those smaller than a huge page lie in huge pages too.
class Arena {
 public:
  // Zeroed memory, aligned to a cache line. It may outlive the arena, and goes back to the system
  // together with its neighbours. Throws std::bad_alloc.
  std::shared_ptr<std::byte> Allocate(std::size_t bytes);

 private:
  std::shared_ptr<Pages> chunk_;
  std::size_t used_ = 0;
};

}  // namespace lockstep::cpu
