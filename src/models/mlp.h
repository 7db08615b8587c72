#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "checkpoint/config.h"
#include "models/feed_forward.h"
#include "models/layer_parts.h"
#include "models/split_linear.h"

namespace lockstep {

// The dense feed-forward network: Down(Activation(Gate(h), Up(h))).
struct Mlp final : FeedForward {
  std::int64_t ScratchWidth() const override;
  void Add(Ops& ops, Matrix h, Scratch scratch, Matrix out) const override;

  Activation activation;
  Split activations;   // How the outputs of the next two are divided among the ranks.
  LinearWeights gate;  // It has no weight if the activation is not gated.
  LinearWeights up;
  SplitLinear down;
};

// The network's module within its layer, and the modules within that.
struct MlpNames {
  std::string module = "mlp";
  std::string gate = "gate_proj";
  std::string up = "up_proj";
  std::string down = "down_proj";
  std::string fused;  // If set, this one matrix holds the gate's rows and then the up's.
};

struct MlpOptions {
  int width = 0;
  bool has_bias = false;
  Activation activation;
  MlpNames names;

  std::unique_ptr<FeedForward> Load(WeightLoader& loader, const std::string& layer,
                                    int hidden) const;
};

// These throw ConfigError. The first reads a key that names the function applied to the gate.
Activation ReadActivation(const Config& config, std::string_view key, const Activation& fallback);
MlpOptions ReadMlpOptions(const Config& config, bool has_bias);
Mlp LoadMlp(WeightLoader& loader, const std::string& layer, int hidden, const MlpOptions& options);

}  // namespace lockstep
