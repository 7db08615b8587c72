#pragma once

#include <span>
#include <string>

#include "executor/executor.h"
#include "executor/load/load_plan.h"

// A plan in words. A device is named by its Ops::Description.
namespace lockstep {

// Before the weights are read, which can take minutes.
void LogPlan(const LoadPlan& plan, const std::string& device);

// `devices` has one for each rank.
LoadSummary Summarize(const LoadPlan& plan, std::span<const std::string> devices);

}  // namespace lockstep
