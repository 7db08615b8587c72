#pragma once

#include <cstdint>

#include "ops/cuda/kernels/kernel.h"
#include "ops/sample.h"

namespace lockstep::cuda {

inline constexpr int kMaxSampleThreads = 1024;
inline constexpr int kTokenBits = 22;  // No row is longer than 2^kTokenBits.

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
  int top_k;
  float top_p;
  std::uint64_t seed;
  int position;
  int given;  // Or -1.

  bool scored;
  LogprobsMode mode;
  int top_count;
  TokenValue* top;  // Receives them in no order, and as logits.
  float* reported;  // Room for a row, if the scores need one that drawing leaves alone.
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

// A block takes a row, with any number of whole warps.
struct SampleArgs {
  View logits;
  int rows;
  int cols;
  const RowSpec* specs;
  RowResult* results;
};

extern const Kernel<SampleArgs> kSample;

}  // namespace lockstep::cuda
