#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/ids.h"
#include "checkpoint/weight_loader.h"
#include "models/split_linear.h"

namespace lockstep {

// A drafter's output matrix, in bands of token ids so that a pass can leave the rare ones out.
//
// A BPE vocabulary lists its tokens from the most frequent down, but for the special ones at one
// end, and other languages than the first. So a pass computes the last band, and as many of the
// first as the request's own text calls for.
class OutputMatrix {
 public:
  OutputMatrix() = default;

  // It has one band.
  OutputMatrix(TokenMatrix whole);  // NOLINT(google-explicit-constructor)

  // The first band comes from `frequent`, and the others from `rare`. A small vocabulary has one
  // band, from `rare`. Throws ConfigError.
  static OutputMatrix LoadInBands(WeightLoader& frequent, WeightLoader& rare,
                                  const std::string& module, int tokens, int hidden);

  int outputs() const { return edges_.back(); }
  int inputs() const { return bands_.front()->inputs(); }

  // Returns the id below which the bands pay for a request with this text. A band pays if it holds
  // more than `least_share` of the next tokens for each of its outputs.
  int ReachFor(std::span<const TokenId> text, double least_share) const;

  // Writes to `out`, [rows, outputs], the logits of the last band and of those that begin below
  // `reach`. Returns the columns that it left unwritten.
  IndexRange Project(Ops& ops, Matrix x, int reach, Matrix out) const;

 private:
  std::vector<TokenMatrix> bands_;
  std::vector<int> edges_{0};  // Band i has the ids from edge i up to edge i + 1.
};

}  // namespace lockstep
