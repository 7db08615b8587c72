#pragma once

#include "ops/host_device.h"
#include "ops/math.h"

namespace lockstep {

// A factor that grows in steps with the position: 1 + rate * log(1 + floor(position / period)).
struct RopeGrowth {
  float rate = 0;
  int period = 1;

  LOCKSTEP_HOST_DEVICE float At(int position) const {
    if (rate == 0) return 1;
    const int periods = position / period;
    return 1 + rate * static_cast<float>(math::Log(1.0 + periods));
  }

  bool operator==(const RopeGrowth&) const = default;
};

}  // namespace lockstep
