#pragma once

#include <cmath>

#include "ops/host_device.h"
#include "ops/math.h"

namespace lockstep::recipe {

// Ends Ops::MatchStreams, given the dot product of two streams of `width`.
LOCKSTEP_HOST_DEVICE inline float MatchOfStreams(float dot, int width) {
  constexpr float kLeast = 1e-6F;
  const float scaled = dot / sqrtf(static_cast<float>(width));
  const float size = fabsf(scaled);
  const float root = size == 0 ? 0 : sqrtf(size < kLeast ? kLeast : size);
  return 1 / (1 + math::Exp(scaled < 0 ? root : -root));
}

}  // namespace lockstep::recipe
