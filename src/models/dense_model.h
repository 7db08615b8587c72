#pragma once

#include <optional>

#include "checkpoint/config.h"
#include "checkpoint/weight_loader.h"
#include "models/model.h"

namespace lockstep {

// How the families that have full attention and a dense MLP in every layer differ.
struct DenseTraits {
  bool qkv_bias = false;
  bool out_bias = false;
  bool mlp_bias = false;
  bool qk_norm = false;
  std::optional<int> default_head_dim;
};

// Throws ConfigError.
Model LoadDenseModel(const Config& config, const DenseTraits& traits, WeightLoader& loader);

}  // namespace lockstep
