#pragma once

#include "ops/host_device.h"
#include "ops/math.h"
#include "ops/selective_scan.h"

namespace lockstep {

// How one row changes a head of Gated DeltaNet or of a selective scan, on every device.
class StateDecay {
 public:
  struct Row {
    float step;
    float alpha;  // What remains of the state.
  };

  LOCKSTEP_HOST_DEVICE StateDecay(float a_log, float dt_bias, StepLimits limits = {})
      : rate_(math::Exp(double{a_log})), dt_bias_(dt_bias), limits_(limits) {}

  LOCKSTEP_HOST_DEVICE Row At(float dt) const {
    const double step = limits_.Clamp(math::Softplus(dt + dt_bias_));
    return {static_cast<float>(step), math::Exp(static_cast<float>(-rate_ * step))};
  }

 private:
  double rate_;
  float dt_bias_;
  StepLimits limits_;
};

}  // namespace lockstep
