#pragma once

#include "ops/cuda/kernels/products.h"

// Routing, without a word to the host. Visit r * top_k + i is row r's to the i-th of its experts,
// in order of index.
namespace lockstep::cuda {

// A block takes a row. Its launch adds two words of shared memory for each expert.
struct RouteArgs {
  View logits;
  int rows;
  int experts;
  int top_k;
  bool normalize;
  int* chosen;  // For each visit, like the next.
  float* weights;
};

// One block, whose launch adds a word of shared memory for each expert.
struct GroupArgs {
  Routing routing;
  int visits;
  int experts;
  int panel_rows;
};

// Blocks are rows in x, and columns in y.
struct MixArgs {
  View results;  // For each visit.
  const float* weights;
  int top_k;
  View shared_results;  // Optional.
  View shared_logits;
  View out;
  int rows;
  int cols;
};

extern const Kernel<RouteArgs> kRoute;
extern const Kernel<GroupArgs> kGroupVisits;
extern const Kernel<MixArgs> kMixResults;

}  // namespace lockstep::cuda
