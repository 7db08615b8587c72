#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "checkpoint/config.h"
#include "models/layer_parts.h"
#include "models/scratch.h"

namespace lockstep {

struct MoeOptions {
  ExpertsSpec experts;          // The router has a bias if they have.
  std::string router = "gate";  // Its module's name.
  bool normalize = true;        // These are as in Experts.
  Activation activation;
  std::optional<int> shared_width;  // If there is a shared expert.
};

// The number of experts, how many a token uses, and their shape. Throws ConfigError.
ExpertsSpec ReadExpertsSpec(const Config& config, int hidden, std::string_view width_key);

// A mixture of experts with its router. Every rank has the whole router, which is small and would
// cost an exchange, and its share of each expert, so that all have equal work whichever are chosen.
struct MoeWeights {
  LinearWeights router;
  std::optional<LinearWeights> shared_gate;
  RouterSpec routing;
  Experts experts;
  Split results;
};

MoeWeights LoadMoe(WeightLoader& loader, const std::string& module, const MoeOptions& options);

// The floats of scratch that AddFeedForward takes for each row.
std::int64_t ScratchWidth(const MoeWeights& w);

// x += the weighted results of each row's experts on h. Both are [rows, hidden].
void AddFeedForward(Ops& ops, const MoeWeights& w, Matrix h, Scratch scratch, Matrix x);

}  // namespace lockstep
