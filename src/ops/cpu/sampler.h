#pragma once

#include <span>
#include <vector>

#include "base/ids.h"
#include "ops/cpu/isa.h"
#include "ops/sample.h"

namespace lockstep::cpu {

struct SamplingKernels;

// Turns one row of logits into a token, as ops/sample.h describes. The result depends on the row
// and the spec alone. One thread at a time; it keeps its scratch memory from row to row.
// The alignment keeps the samplers of two threads off one cache line.
class alignas(64) Sampler {
 public:
  explicit Sampler(Isa isa);
  explicit Sampler(const SamplingKernels& kernels) : kernels_(&kernels) {}

  // May overwrite `logits`. Every token that `spec` names must be in the row.
  Sample Run(std::span<float> logits, const SampleSpec& spec);

 private:
  void Mask(std::span<float> row, const SampleSpec& spec);
  TokenId FirstWithValue(std::span<const float> row, float max);
  TokenId Draw(std::span<float> row, float max, const SampleSpec& spec);
  void Truncate(std::span<float> row, const SampleSpec& spec);
  TokenScores Score(std::span<const float> row, TokenId token, const SampleSpec& spec);

  // These leave tokens of `row` in `candidates_`.
  void SelectBest(std::span<const float> row, int count);
  void SelectNucleus(std::span<const float> row, float floor, float top_p);
  void SelectFrom(std::span<const float> row, float floor);
  void AppendChunk(std::span<const float> row, int first, float floor);
  void KeepOnlyCandidates(std::span<float> row) const;

  const SamplingKernels* kernels_;
  std::vector<TokenValue> candidates_;
  std::vector<float> reported_;  // The row as the reply's scores see it.
  std::vector<float> weights_;
};

}  // namespace lockstep::cpu
