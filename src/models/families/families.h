#pragma once

#include "checkpoint/config.h"
#include "checkpoint/weight_loader.h"
#include "models/model.h"

// Each has a file in this folder, and an entry in models/registry.cc.
namespace lockstep {

Model LoadLlama(const Config& config, WeightLoader& loader);
Model LoadQwen2(const Config& config, WeightLoader& loader);
Model LoadQwen3(const Config& config, WeightLoader& loader);

}  // namespace lockstep
