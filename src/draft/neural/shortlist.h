#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "checkpoint/config.h"
#include "checkpoint/weight_loader.h"
#include "models/scratch.h"
#include "models/split_linear.h"

namespace lockstep {

// Keeps only each row's best few logits, and adds a score of low rank to those:
//
//   logit[c] = Cap(multiplier * logit[c]) + query . codebook[c]
//
// So few rows of the codebook are read that the host does the arithmetic.
class Shortlist {
 public:
  struct Options {
    int count = 0;
    float multiplier = 1;
    float cap = 0;  // Unless zero, Cap(x) = cap * tanh(x / cap).
  };

  // Reads the number of candidates among `outputs` logits. Throws ConfigError.
  static int ReadCount(const Config& config, std::string_view key, int outputs);

  // `codebook` has a row for each token that may be a candidate, and the logits have `outputs`
  // columns.
  Shortlist(WeightLoader& loader, TokenMatrix codebook, int outputs, const Options& options);

  // The floats of scratch that Rescore takes for each row.
  std::int64_t ScratchWidth() const;

  // `queries` is [logits.rows, the codebook's width].
  void Rescore(Ops& ops, std::span<const float> queries, Scratch scratch, Matrix logits) const;

 private:
  float Cap(float logit) const;

  TokenMatrix codebook_;
  Options options_;
  Vector absent_;  // A row of logits in which no token is offered.
};

}  // namespace lockstep
