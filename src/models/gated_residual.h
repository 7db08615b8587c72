#pragma once

#include <memory>
#include <string>

#include "models/layer_parts.h"
#include "models/residual.h"

namespace lockstep {

// Describes Qwen4's hyper-connection, which gates S streams x[s] by a product of low rank:
//
//   n[s] = Norm(x[s])     h = the mean over s of sigmoid(Up(SiLU(Down(n) / S)))[s] * n[s]
//   x[s] += 2 sigmoid(Inject(n)[s] / S) * Part(h)
struct GatedResidualOptions {
  std::string module;  // Its name within the layer.
  int streams = 0;
  int rank = 0;
  NormOptions norm;
  bool writes = true;  // The one before the head only reads.

  std::unique_ptr<Residual> Load(WeightLoader& loader, const std::string& layer, int hidden) const;
};

}  // namespace lockstep
