#pragma once

#include "ops/cuda/kernels/products.h"
#include "ops/experts.h"

// These kernels route rows and group them by expert without waiting for the host. Visit
// r * top_k + i is that of row r to the i-th of its experts, in order of index.
namespace lockstep::cuda {

// A block takes a row. Its launch adds two words of shared memory for each expert, and one for each
// group. The options are as in RouterSpec.
struct RouteArgs {
  View logits;
  int rows;
  int experts;
  int top_k;
  bool normalize;
  bool sigmoid;
  SharedWeight shared;
  float scale;
  float epsilon;
  int groups;
  int top_groups;
  const float* expert_scales;
  const float* choice_bias;
  View chosen;  // These two are as in Routing.
  View weights;
};

// It runs as one block, whose launch adds a word of shared memory for each expert.
struct GroupArgs {
  View chosen;
  int top_k;
  Visits out;
  int visits;
  int experts;
  int panel_rows;
};

// Blocks are rows in x, and columns in y.
struct MixArgs {
  View results;  // For each visit.
  View weights;
  int top_k;
  View shared_results;  // Optional.
  View out;
  int rows;
  int cols;
};

// The visits of Ops::LinearHeads, without their `experts`. Blocks are heads in x.
struct HeadVisitArgs {
  Visits out;
  int tokens;
  int panel_rows;
};

extern const Kernel<RouteArgs> kRoute;
extern const Kernel<HeadVisitArgs> kListHeadVisits;
extern const Kernel<GroupArgs> kGroupVisits;
extern const Kernel<MixArgs> kMixResults;

}  // namespace lockstep::cuda
