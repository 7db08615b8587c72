#pragma once

#include <cstdint>

#include "ops/cuda/kernels/kernel.h"
#include "ops/sample.h"

namespace lockstep::cuda {

inline constexpr int kMaxSampleThreads = 256;
inline constexpr int kSliceTokens = 4096;  // The part of a row that one block takes.
inline constexpr int kTokenBits = 22;      // No row is longer than 2^kTokenBits.
inline constexpr int kDigitBits = 11;      // Of a radix selection.
inline constexpr int kDigits = 1 << kDigitBits;

using Key = unsigned long long;  // The type that shuffles and atomics take.

template <typename T>
struct DeviceList {
  const T* data = nullptr;
  int size = 0;
};

// A SampleSpec for the device.
struct RowSpec {
  bool has_grammar;
  DeviceList<std::uint32_t> grammar_mask;
  DeviceList<std::uint32_t> allowed;  // As a mask too. Empty allows all.
  DeviceList<TokenId> banned;
  DeviceList<TokenValue> bias;
  DeviceList<TokenId> repeated;
  DeviceList<TokenValue> penalties;
  float repetition_penalty;
  float temperature;
  float floor;  // log(min_p).
  int top_k;    // Zero if it would keep all.
  float top_p;
  std::uint64_t seed;
  int position;
  int given;  // Or -1.

  bool scored;
  LogprobsMode mode;
  int top_count;
  DeviceList<TokenId> scored_tokens;

  // The rest is room that the kernels write, and null where the row needs none.
  TokenValue* top;  // As logits: the best tokens in no order, or `scored_tokens` in theirs.
  float* reported;  // A row, if the scores need one that choosing the token leaves alone.
  Key* bands;       // kDigits sums, if the row selects.
  int* listed;      // Up to a row of tokens, which one block then selects from.

  constexpr bool draws() const { return given < 0 && temperature != 0; }
  constexpr bool selects() const { return draws() && (top_k > 0 || top_p < 1); }
  constexpr bool reports_logits() const {
    return mode == LogprobsMode::kRawLogits || mode == LogprobsMode::kProcessedLogits;
  }
};

struct RowResult {
  SampleStatus status;
  int token;
  // If the row is scored. A log-probability is (value - max) - log_sum.
  int rank;
  float value;
  float max;
  double log_sum;
};

// A token, and its value plus noise as an integer of the same order. A score of zero is no token.
struct Winner {
  Key score;
  int token;
};

// What one kernel leaves for a later one.
struct SliceResult {
  Key best;           // After all adjustments. All ones if a logit is not finite.
  Key best_reported;  // Of the row that is scored, unless drawing changes that.
  Winner winner;
  int greater;  // How many tokens outrank the chosen one.
  float run_sums[kSliceTokens / 1024];
};
struct RowProgress {
  int listed;
  Key needed;  // The count or the weight that is still needed from the band in doubt.
};

// Every step launches the same six kernels, whatever its rows ask for, so that its graph recurs. A
// block ends at once if its row does not need it. Blocks are rows in x and, for the kernels that
// are named for slices, slices in y. They have any number of whole warps.
//
//   AdjustSlices   applies masks, bias and penalties, and finds each slice's best token
//   WeighSlices    applies the temperature and min-p, and sums counts or weights in bands of value
//   DrawSlices     finds the band in which top-k or top-p ends. It drops the tokens below, lists
//                  those in doubt, and draws a winner among the others
//   ChooseToken    selects among the listed tokens, and draws among them and the winners
//   ScoreSlices    ranks the token, lists each slice's best tokens, and sums exponentials
//   MergeScores    joins those
struct SampleArgs {
  View logits;
  int rows;
  int cols;
  int slices;  // Of each row.
  const RowSpec* specs;
  SliceResult* slice_results;
  RowProgress* progress;
  RowResult* results;
};

extern const Kernel<SampleArgs> kAdjustSlices;
extern const Kernel<SampleArgs> kWeighSlices;
extern const Kernel<SampleArgs> kDrawSlices;
extern const Kernel<SampleArgs> kChooseToken;
extern const Kernel<SampleArgs> kScoreSlices;
extern const Kernel<SampleArgs> kMergeScores;

}  // namespace lockstep::cuda
