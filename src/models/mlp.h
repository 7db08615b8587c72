#pragma once

#include <cstdint>
#include <string>

#include "checkpoint/config.h"
#include "models/layer_parts.h"
#include "models/scratch.h"
#include "models/split_linear.h"

namespace lockstep {

struct MlpOptions {
  int width = 0;
  bool has_bias = false;
};

// Throws ConfigError.
MlpOptions ReadMlpOptions(const Config& config, bool has_bias);

// The dense feed-forward network.
struct MlpWeights {
  Split activations;  // The outputs of the next two.
  LinearWeights gate;
  LinearWeights up;
  SplitLinear down;
};

MlpWeights LoadMlp(WeightLoader& loader, const std::string& module, int hidden,
                   const MlpOptions& options);

// The floats of scratch that AddFeedForward takes for each row.
std::int64_t ScratchWidth(const MlpWeights& w);

// x += Down(SiLU(Gate(h)) * Up(h)). Both are [rows, hidden].
void AddFeedForward(Ops& ops, const MlpWeights& w, Matrix h, Scratch scratch, Matrix x);

}  // namespace lockstep
