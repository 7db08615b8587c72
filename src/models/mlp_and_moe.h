#pragma once

#include <memory>
#include <string>

#include "models/mlp.h"
#include "models/moe.h"

namespace lockstep {

// Describes Gemma 4's dense MLP and experts side by side. Each norm is a different one, and the
// layer must have none before it:
//
//   y = Norm(Mlp(Norm(x))) + Norm(Experts(Norm(x), Router(Norm(x) / sqrt(hidden))))
struct MlpAndMoeOptions {
  MlpOptions mlp;
  MoeOptions moe;
  NormOptions norm;

  std::unique_ptr<FeedForward> Load(WeightLoader& loader, const std::string& layer,
                                    int hidden) const;
};

}  // namespace lockstep
