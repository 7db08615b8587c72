#pragma once

#include <memory>
#include <string>

#include "checkpoint/host_table.h"
#include "models/layer_parts.h"
#include "models/ngram_hash.h"
#include "models/stream_stage.h"

namespace lockstep {

// Describes Qwen4's embedding of n-grams, which adds to each residual stream x[s]:
//
//   e = the table's rows for the hashes of the last few tokens, side by side
//   g[s] = Match(Norm(Key(e)[s]), Norm(x[s])) * Value(e)
//   x[s] += g[s] + SiLU(a dilated causal convolution of Norm(g[s]))
struct NgramEmbeddingOptions {
  NgramHash hash;  // What a checkpoint stores of it takes the place of this.
  TableShape table;
  int streams = 0;
  int conv_width = 0;  // Its taps are as far apart as the longest n-gram is long.
  NormOptions norm;
  std::string module = "ple";  // Its name within the layer.

  std::unique_ptr<StreamStage> Load(WeightLoader& loader, const std::string& layer,
                                    int hidden) const;
};

}  // namespace lockstep
