#pragma once

namespace lockstep {

// The most that one step may hold. The defaults are those of a CPU and of a small GPU.
struct BatchLimits {
  int tokens = 2048;
  int sequences = 256;  // Recurrent state is planned for this many requests.

  bool operator==(const BatchLimits&) const = default;
};

}  // namespace lockstep
