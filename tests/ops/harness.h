#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ops/cpu/isa.h"
#include "ops/cpu/kernels/kernels.h"
#include "ops/ops.h"

namespace lockstep::test {

struct Backend {
  std::string name;
  const cpu::VectorKernels* kernels;

  std::unique_ptr<Ops> Create(int threads) const;
};

// Scalar first, then every other set of kernels that this CPU can run or emulate.
std::vector<Backend> Backends();

std::unique_ptr<Ops> FastestOps(int threads);

// The scalar result. Throws if any other back end or number of threads does not repeat it.
std::vector<float> Unanimous(const std::function<std::vector<float>(Ops&)>& compute);

Matrix View(std::vector<float>& values, int cols);
Vector ToVector(Ops& ops, std::span<const float> values);

std::vector<float> RandomNormal(int count, std::uint32_t seed, float deviation = 1);

// Equal in every bit, except that any NaN is as good as another.
bool SameBits(std::span<const float> a, std::span<const float> b);

// The largest |actual - expected| / max(1, |expected|); infinite if there is a NaN.
double WorstError(std::span<const float> actual, std::span<const double> expected);

// What attention is asked. Sequences follow one another in the rows of `q`, `k` and `v`.
struct AttentionProblem {
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  DType dtype = DType::kBFloat16;
  std::vector<int> lengths;
  std::optional<int> window;
  bool has_sinks = false;
  int first_position = 0;
  bool causal = true;  // If not, the plan must be batched and leave each sequence in one chunk.
  int context = 0;     // So many rows of each sequence are only stored, and their results are zero.

  std::vector<float> q;
  std::vector<float> k;
  std::vector<float> v;
  std::vector<float> sinks;
};

AttentionProblem WithRandomInputs(AttentionProblem problem);

// How it is asked, which must not matter.
struct AttentionPlan {
  int block_size = 16;
  std::vector<int> chunks{1 << 20};  // The rows of a sequence in each call, repeating.
  bool batched = true;
};

// Through shuffled blocks that start out poisoned, and are withdrawn when they leave the window.
std::vector<float> RunAttention(Ops& ops, AttentionProblem problem, const AttentionPlan& plan);

}  // namespace lockstep::test
