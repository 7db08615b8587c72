#pragma once

#include <functional>

#include "checkpoint/checkpoint.h"
#include "checkpoint/config.h"
#include "checkpoint/tensor_source.h"
#include "checkpoint/weight_loader.h"
#include "draft/neural/neural_drafter.h"
#include "models/model.h"
#include "models/registry.h"

namespace lockstep {

// The checkpoint that is drafted for, and how it is run.
struct TargetCheckpoint {
  const Checkpoint& stored;
  const Architecture& architecture;
  TensorSource& tensors;
  DType dtype{};
  Quantization quantization{};
  bool dummy_weights = false;
};

// All that a drafter is made from.
struct DrafterSource {
  const Ops& ops;
  const TargetCheckpoint& checkpoint;
  const Model& target;
  // The drafter's own. They are the target's if it has no checkpoint of its own.
  const Checkpoint& stored;
  const Config& config;
  TensorSource& tensors;
  // A loader that lasts until the drafter is made. It may be a SizingLoader.
  std::function<WeightLoader&(TensorSource&, Quantization)> loader_for;

  // The boundary after the target's final norm.
  int final_boundary() const { return Count(target.layers) + 1; }
};

// Each has a file in this folder, and throws ConfigError.
NeuralDrafter LoadAssistant(const DrafterSource& source);
NeuralDrafter LoadDflash(const DrafterSource& source);  // Also loads DFlash 2 and DSpark.
NeuralDrafter LoadDraftModel(const DrafterSource& source);
NeuralDrafter LoadEagle(const DrafterSource& source);
NeuralDrafter LoadEagle3(const DrafterSource& source);
NeuralDrafter LoadMtp(const DrafterSource& source);
NeuralDrafter LoadSelf(const DrafterSource& source);

}  // namespace lockstep
