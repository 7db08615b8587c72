#pragma once

#include "draft/step_cost.h"
#include "executor/executor_info.h"
#include "models/blueprint.h"

namespace lockstep {

// Estimates how much of a step's reading goes to routed experts, as a start for StepCost.
ExpertUse EstimateExpertUse(const Blueprint& blueprint, const WeightSizes& weights);

}  // namespace lockstep
