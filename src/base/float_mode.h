#pragma once

#include <cstdint>

namespace lockstep {

// While it lives, this thread rounds to nearest and keeps denormals. A library built with
// fast-math changes both for the whole process when it is loaded.
class StandardFloatMode {
 public:
  StandardFloatMode();
  ~StandardFloatMode();
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;

 private:
  std::uint32_t saved_;
};

}  // namespace lockstep
